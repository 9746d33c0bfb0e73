"""Settings of plain fine-tuning."""

from search_spaces.schema.methods.losses.base import OneSetSettings


class FinetuneSettings(OneSetSettings):
    """Plain fine-tuning on the rows to keep."""

    implementation = "trainables.methods.losses.finetune:Finetune"
    name: str = "finetune"
