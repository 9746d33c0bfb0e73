"""Settings of supervised fine-tuning."""

from search_spaces.schema.methods.reasoning.base import ReasoningSettings


class SftSettings(ReasoningSettings):
    """Supervised fine-tuning on the worked solutions."""

    implementation = "trainables.methods.reasoning.sft:Sft"
    name: str = "sft"
