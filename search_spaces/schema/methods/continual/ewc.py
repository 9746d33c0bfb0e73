"""Settings of Elastic Weight Consolidation."""

from pydantic import NonNegativeFloat, PositiveInt

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class EwcSettings(Component):
    """Fine-tuning with Elastic Weight Consolidation."""

    implementation = "trainables.methods.continual.ewc:Ewc"
    name: str = "ewc"
    strength: NonNegativeFloat = 100.0
    """λ, the weight of the penalty."""
    fisher_rows: PositiveInt = 200
    """Rows of each episode that its Fisher information is measured on."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens)]
