"""Settings of experience replay."""

from pydantic import NonNegativeInt

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class ReplaySettings(Component):
    """Fine-tuning that adds to each batch as many stored rows, with their answers."""

    implementation = "trainables.methods.continual.replay:Replay"
    name: str = "replay"
    kept_rows: NonNegativeInt = 1024
    """How many earlier rows are stored. For Sleep's budget, set it to Sleep's `kept_prompts`."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        doubled = train.model_copy(update={"batch_size": 2 * train.batch_size})
        return [MethodMemory(doubled.micro_rows * rows.tokens)]
