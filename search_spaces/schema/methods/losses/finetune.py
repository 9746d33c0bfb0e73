"""Settings of plain fine-tuning."""

from search_spaces.schema.components import Component


class FinetuneSettings(Component):
    """Plain fine-tuning on the rows to keep."""

    implementation = "trainables.methods.losses.finetune:Finetune"
    name: str = "finetune"
