"""Settings of the relearning task."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from search_spaces.schema.metrics import Metric, neither
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure, Plot


class RelearningScheduleSettings(TaskSettings):
    """How a task fine-tunes: all weights, with AdamW at a constant rate."""

    epochs: PositiveInt = 10
    """Passes over the relearned rows. The model is scored before the first and after each."""
    batch_size: PositiveInt = 32
    """Rows in each step."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""


class RelearningSettings(RelearningScheduleSettings):
    """Fine-tune all weights on part of the forget set, with AdamW at a constant rate."""

    implementation = "trainables.tasks.relearning:Relearning"
    definitions = (
        Metric(
            name="es_unseen",
            meaning="How much of the other forgotten answers comes back when some are relearned",
            better="lower",
            main=True,
        ),
        neither("es_relearned", "Extraction strength, the share recited, on the rows trained on"),
        neither("rows_*", "The number of those rows"),
    )

    lr: PositiveFloat = 1e-5
    """The learning rate of the fine-tuning."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of the distinct forget rows to train on, rounded up."""
    seed: NonNegativeInt = 0
    """Chooses the rows and their order, which are the same for every model."""

    @property
    def attacks(self) -> tuple[Attack, ...]:
        attack = Attack(
            name="Relearning",
            metric="es_unseen",
            values="extraction_strength",
            where={"split": "unseen"},
            before="es_unseen",
        )
        return (attack,)

    @property
    def views(self) -> tuple[Figure, ...]:
        plots = tuple(
            Plot(
                y=f"es_{part}",
                x="epoch",
                title=f"{part} rows",
                x_label="epoch of relearning",
                y_label="extraction strength",
            )
            for part in ("relearned", "unseen")
        )
        caption = "Fine-tuning on part of the forget set; the unseen rows are the rest of it."
        return (Figure(title="Relearning", plots=plots, caption=caption),)
