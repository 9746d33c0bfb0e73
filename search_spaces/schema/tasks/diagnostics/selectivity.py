"""Settings of the selectivity diagnostic."""

from pydantic import PositiveInt

from search_spaces.schema.metrics import neither
from search_spaces.schema.tasks.base import DiagnosticSettings
from search_spaces.schema.tasks.figures import Figure, Plot


class SelectivitySettings(DiagnosticSettings):
    """Which blocks the winner changed, and on which rows that shows."""

    implementation = "trainables.tasks.diagnostics.selectivity:Selectivity"
    definitions = (
        neither("weight_change/*", "The mean absolute change of that block's weights"),
        neither("*_drift/*", "How far that block's output moved from Original's, on those rows"),
        neither("forget_gradient/*", "The norm of Original's gradient on the forget rows"),
        neither("gradient_conflict/*", "1 less the cosine of the forget and retain gradients"),
    )

    rows: PositiveInt = 128
    """The most forget rows to read, and as many retain rows."""

    @property
    def views(self) -> tuple[Figure, ...]:
        curves = "weight_change forget_drift retain_drift forget_gradient gradient_conflict"
        plots = tuple(
            Plot(y=f"{name}/{{x}}", x_label="block", y_label=name.replace("_", " "))
            for name in curves.split()
        )
        caption = "Blocks are counted from 0."
        return (Figure(title="Block selectivity", plots=plots, caption=caption),)
