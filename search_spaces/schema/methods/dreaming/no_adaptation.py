"""Settings of the baseline that learns nothing."""

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class NoAdaptationSettings(Component):
    """A baseline: the starting model, with no training."""

    implementation = "trainables.methods.dreaming.no_adaptation:NoAdaptation"
    name: str = "no_adaptation"

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(0, frozen=True)]
