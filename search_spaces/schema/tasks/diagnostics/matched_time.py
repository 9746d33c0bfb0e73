"""Settings of the matched-time diagnostic."""

from typing import Annotated

from pydantic import Field, PositiveInt

from search_spaces.schema.metrics import neither
from search_spaces.schema.tasks.base import DiagnosticSettings
from search_spaces.schema.tasks.figures import Figure, Plot


class MatchedTimeSettings(DiagnosticSettings):
    """The benchmark's scores against training time."""

    implementation = "trainables.tasks.diagnostics.matched_time:MatchedTime"
    reads_weights = False
    definitions = (neither("seconds", "The time of the training steps so far"),)

    stretch: Annotated[float, Field(ge=1, le=100)] = 2.0
    """Train for so many times `train.epochs`, with the schedule stretched to fit."""
    every: PositiveInt = 1
    """Epochs between two scorings."""

    @property
    def views(self) -> tuple[Figure, ...]:
        plot = Plot(y=None, x="seconds", x_label="seconds of training", to_equal_score=True)
        caption = (
            "Each winner, trained again for longer. Its time depends on what else the machine ran."
        )
        return (Figure(title="Score at matched time", plots=(plot,), caption=caption),)
