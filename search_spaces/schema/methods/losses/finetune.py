"""Settings of plain fine-tuning."""

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class FinetuneSettings(Component):
    """Plain fine-tuning on the rows to keep."""

    implementation = "trainables.methods.losses.finetune:Finetune"
    name: str = "finetune"

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens)]
