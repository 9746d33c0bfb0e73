"""Settings of the trajectories diagnostic."""

from pydantic import PositiveInt

from search_spaces.schema.metrics import neither
from search_spaces.schema.tasks.base import DiagnosticSettings
from search_spaces.schema.tasks.figures import Figure, PcaPlot, Plot


class TrajectoriesSettings(DiagnosticSettings):
    """The losses and the weights along the winner's training."""

    implementation = "trainables.tasks.diagnostics.trajectories:Trajectories"
    definitions = (
        neither("steps", "The optimizer steps so far"),
        neither("seconds", "The time of the training steps so far"),
        neither("objective", "The method's mean loss over the epoch"),
        neither("*_nll", "The mean negative log-likelihood of those rows' answers"),
    )

    rows: PositiveInt = 128
    """The most forget rows to read, and as many retain rows."""

    @property
    def views(self) -> tuple[Figure, ...]:
        plots = (
            Plot(y="objective", x="steps", title="objective"),
            Plot(y="objective", x="seconds", title="objective"),
            Plot(y="forget_nll", x="retain_nll", title="forget_nll", band=False),
            PcaPlot(vector="change", title="weights"),
        )
        caption = "The weights' paths start at 0: the first seed's, under one PCA of all winners."
        return (Figure(title="Trajectories", plots=plots, caption=caption),)
