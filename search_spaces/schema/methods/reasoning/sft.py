"""Settings of supervised fine-tuning."""

from search_spaces.schema.methods.reasoning.base import ReasoningSettings
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class SftSettings(ReasoningSettings):
    """Supervised fine-tuning on the worked solutions."""

    implementation = "trainables.methods.reasoning.sft:Sft"
    name: str = "sft"

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens)]
