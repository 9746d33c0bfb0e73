"""How a task declares its figures. Declarations are data, so the run folder can store them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from search_spaces.schema.settings import Settings

X, LINE = "{x}", "{line}"


class Plot(Settings):
    """One panel of a `Figure`, which shows a metric's mean and standard deviation over seeds.

    What is drawn follows from `y` and `x`:

        Plot(y="recall")                        # a point for each model
        Plot(y="recall", x="epoch")             # a curve for each model, over its results
        Plot(y="recall/{x}")                    # a curve through recall/1, recall/2, recall/4...
        Plot(y="recall/{line}", x="epoch")      # a panel for each model, a curve for each name
    """

    y: str | None
    """A metric's name, in which `{x}` stands for a number or `{line}` for any text. None is the
    benchmark's main metric, with the scores of Original and Retrain as horizontal lines."""
    x: str | None = None
    """`epoch`, or a metric that the same results hold."""
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    """Panels with the same `y_label` share a scale."""
    log_x: bool = False
    """Use a logarithmic axis, with a tick at each number that `{x}` stands for."""
    band: bool = True
    """Shade the standard deviation. Switch it off for a curve that turns back on itself."""
    marks: str | None = None
    """Another name with `{x}`. The axis is marked wherever that metric is not zero."""
    marks_label: str = ""
    to_equal_score: bool = False
    """Add a table of the `x` at which each model first reaches each model's best score. It needs
    `y=None`."""

    @model_validator(mode="after")
    def _has_one_horizontal_axis(self) -> Self:
        y = self.y or ""
        if X in y and self.x:
            raise ValueError(f"y has {X}, which gives the horizontal axis; leave x out")
        if (LINE in y or not y) and not self.x:
            raise ValueError(f"y={self.y!r} needs an x, such as 'epoch'")
        if self.to_equal_score and self.y:
            raise ValueError("to_equal_score compares the benchmark's main metric; set y to None")
        if self.marks and not (X in y and X in self.marks):
            raise ValueError(f"marks needs {X} both in its own name and in y")
        return self


class PcaPlot(Settings):
    """A panel with the path that a vector takes over a task's results, for each model's first seed.

    The vector is a list of numbers under the key `vector` in the results' `examples`. All paths
    are projected onto the same two principal components.
    """

    vector: str
    title: str = ""


class Figure(Settings):
    """A figure of the report, with a panel for each plot. Plots without data are left out.

    Example:
        Figure(title="Recall", plots=[Plot(y="forget/{x}"), Plot(y="retain/{x}")])
    """

    title: str
    plots: Annotated[tuple[Plot | PcaPlot, ...], Field(min_length=1)]
    caption: str = ""
