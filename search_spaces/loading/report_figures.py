"""Placing a sweep's cells in the figures of `report.figures`."""

from collections.abc import Sequence

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.loading.cells import Cell, Label
from search_spaces.schema.benchmarks.registry import BENCHMARKS
from search_spaces.schema.documents import dotted_items
from search_spaces.schema.methods.registry import METHODS
from search_spaces.schema.report_figures import Place, ReportFigure

_KEY = "report.figures"


def cell_values(cell: Cell) -> dict[str, Label]:
    """A cell's settings by dotted key, with its label in place of the value on each axis.

    A section such as `method` that is no axis stands for its name.
    """
    settings = dotted_items(cell.settings.model_dump(mode="json"))
    values = {key: str(value) if isinstance(value, list) else value for key, value in settings}
    names = {key.removesuffix(".name"): v for key, v in values.items() if key.endswith(".name")}
    return values | names | cell.axes


def cell_places(figure: ReportFigure, cells: Sequence[Cell]) -> list[Place]:
    """Each cell's own place. Axes that the figure forgets to tell apart are added to its series."""
    return _places(figure, cells, list(map(cell_values, cells)))


def _places(
    figure: ReportFigure, cells: Sequence[Cell], values: Sequence[dict[str, Label]]
) -> list[Place]:
    alike: dict[Place, list[Cell]] = {}
    for cell, each in zip(cells, values, strict=True):
        alike.setdefault(figure.place(each), []).append(cell)
    forgotten = (
        key
        for sharing in alike.values()
        for key in dict.fromkeys(key for cell in sharing for key in cell.axes)
        if len({cell.axes.get(key) for cell in sharing}) > 1
    )
    series = tuple(dict.fromkeys([*figure.series, *forgotten]))
    return list(map(figure.model_copy(update={"series": series}).place, values))


def figure_problem(figure: ReportFigure, places: Sequence[Place]) -> str:
    """Why cells cannot be drawn at these places; empty if they can."""
    positions = {place.x for place in places} - {None}
    if figure.kind == "lines" and not all(type(x) in (int, float) for x in positions):
        return f"in '{figure.title}', {figure.x} is not a number; use `kind: bars`"
    if figure.marker and len(positions) > 2:
        return f"in '{figure.title}', {figure.marker} has over two values; move it to `series`"
    return ""


def check_figures(figures: Sequence[ReportFigure], cells: Sequence[Cell]) -> None:
    """Raise `BadSetting` for a figure that these cells cannot be drawn in."""
    if not figures:
        return
    values = list(map(cell_values, cells))
    known = {key for each in values for key in each}
    # Overrides may have removed every cell that has one of these.
    for section, built_in in (("method", METHODS), ("benchmark", BENCHMARKS)):
        known |= {f"{section}.{key}" for settings in built_in for key in settings.model_fields}
    for figure in figures:
        for key in filter(None, (*figure.panels, *figure.series, figure.position_key)):
            if key not in known:
                raise BadSetting(f"{_KEY}: {did_you_mean('key', key, known)}", _KEY)
        if problem := figure_problem(figure, _places(figure, cells, values)):
            raise BadSetting(f"{_KEY}: {problem}", _KEY)
