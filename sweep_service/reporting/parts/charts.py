"""What a figure shows, apart from how it is drawn."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sweep_service.reporting.parts.tables import Terms

_MAX_PANELS_PER_PAGE = 60


@dataclass(frozen=True)
class Line:
    """A series of points, with an optional standard deviation for each.

    Without `x`, it is a horizontal line at `y[0]`. Without `y`, it is marks on the lower edge.
    """

    label: str
    x: Sequence[float] = ()
    y: Sequence[float] = ()
    std: Sequence[float] = ()
    style: str = "cell"
    """A key of `STYLES` in render/figures.py."""
    color_index: int | None = None
    """Which colour and marker it has, in place of the style's own colour."""
    width: float = 0.0
    """If set, its points are upright bars of this width."""


@dataclass(frozen=True)
class Panel:
    """One pair of axes, whose labels are `x` and `y`. It shows `lines` or a heat map's `values`."""

    title: str
    x: str
    y: str
    lines: Sequence[Line] = ()
    log_x: bool = False
    ticks: dict[float, str] = field(default_factory=dict)
    """Position → label on the x axis; by default they are chosen automatically."""
    rows: Sequence[str] = ()
    """Labels for y = 0, 1, …, which then run from the top down."""
    columns: Sequence[str] = ()
    values: Sequence[Sequence[float | None]] = ()
    """By row and column, for a heat map."""
    shares_y: bool = True
    """Whether it has one scale with the chart's other panels of the same `y`."""


@dataclass(frozen=True)
class Chart:
    """A figure of the report: a grid of panels with one legend.

    Example:
        Chart("loss", "Loss", [Panel("", "epoch", "loss", [Line("npo", [1, 2], [0.9, 0.4])])])
    """

    name: str
    """The stem of its files' names."""
    title: str
    panels: Sequence[Panel]
    caption: str = ""
    note: str = ""
    """Printed in the image itself, so that it travels with it."""
    columns: int = 4
    terms: Terms = ()
    """The definitions of its metrics."""
    caution: str = ""
    """What a reader must know before looking at it."""
    folded: bool = False
    """Whether it is for look-up: collapsed in report.html, and only linked from report.md."""

    def pages(self) -> Iterator["Chart"]:
        """Split it into charts that each fit one image. Without panels, it has no page."""
        size = _MAX_PANELS_PER_PAGE // self.columns * self.columns
        for page in range(math.ceil(len(self.panels) / size)):
            name = f"{self.name}_page{page + 1}" if page else self.name
            yield replace(self, name=name, panels=self.panels[page * size : (page + 1) * size])


def chart_from_rows(
    name: str, title: str, rows: Iterable[Iterable[Panel]], caption: str = "", note: str = ""
) -> Chart:
    """Make a chart of the panels that have lines. Rows of equal, moderate length stay rows."""
    kept_rows = [kept for row in rows if (kept := [panel for panel in row if panel.lines])]
    panels = [panel for row in kept_rows for panel in row]
    columns = len(kept_rows[0]) if len(set(map(len, kept_rows))) == 1 else 0
    if not 2 <= columns <= 5:
        columns = 3 if len(panels) % 3 == 0 and len(panels) % 4 else 4
    return Chart(name, title, panels, caption, note, columns)


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names, sorted by their numbers if they differ in nothing else."""
    distinct = list(dict.fromkeys(names))
    if len({re.sub(r"\d+", "0", name) for name in distinct}) > 1:
        return distinct
    return sorted(distinct, key=lambda name: list(map(int, re.findall(r"\d+", name))))
