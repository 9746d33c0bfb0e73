"""Settings of the Hope baseline."""

from search_spaces.schema.methods.sleep.memory_levels import LevelSchedule
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes

MLP_WEIGHTS = r"(^|\.)(mlp|feed_forward|fc1|fc2)\."
"""Matches the names of the parameters of a decoder block's MLP."""


class HopeSettings(LevelSchedule):
    """Reduced Hope-Attention: the model's own MLPs are the levels, the first blocks the fastest.
    It leaves out Hope's continued pretraining and meta-learning."""

    implementation = "trainables.methods.continual.hope:Hope"
    label = "reduced Hope-Attention"
    name: str = "hope"

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens, trains=MLP_WEIGHTS, copies=1)]
