"""Settings of the covariance diagnostic."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from search_spaces.schema.metrics import higher
from search_spaces.schema.tasks.base import DiagnosticSettings
from search_spaces.schema.tasks.figures import Figure, Plot


class CovarianceSettings(DiagnosticSettings):
    """How near each optimizer's approximation comes to the gradients' second moment."""

    implementation = "trainables.tasks.diagnostics.covariance:Covariance"
    definitions = (
        higher(
            "*/*",
            "For that projection, the cosine between the gradients' second moment and that "
            "approximation of it",
        ),
    )

    samples: Annotated[int, Field(ge=2, le=1024)] = 16
    """Gradients taken at each point, each of one training batch."""
    block: NonNegativeInt | None = None
    """The decoder block, counted from 0; the middle one of those that train if unset."""
    every: PositiveInt = 1
    """Epochs between two points."""

    @property
    def views(self) -> tuple[Figure, ...]:
        plots = tuple(
            Plot(y=f"{name}/{{line}}", x="epoch", title=name, y_label="cosine")
            for name in ("output", "up", "down")
        )
        caption = "The cosine between the gradients' second moment and each approximation of it."
        return (Figure(title="Covariance alignment", plots=plots, caption=caption),)
