"""The chart and the table for a `View` of final metrics, which a benchmark or a task declares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sweep_service.reporting.analysis.cell_sets import CellSet, panel_sets
from sweep_service.reporting.analysis.results import CellGroup, MeanStd, Results, mean_std_by_metric
from sweep_service.reporting.parts.charts import Chart, Panel, chart_from_rows, natural_order
from sweep_service.reporting.parts.labels import means_note, metric_terms
from sweep_service.reporting.parts.lines import ModelRuns, Points, mean_lines, scored_models
from sweep_service.reporting.parts.tables import Table, format_mean_std
from trainables.store.records import History, View

_MEANS, _MEANS_AND_STDS = "Means over seeds.", "Mean ± standard deviation over seeds."

# A metric's name without the view's prefix → its value over one model's seeds.
Scores = Mapping[str, MeanStd]


def view_parts(results: Results, group: CellGroup) -> Iterator[Chart | Table]:
    """The parts for the views of the group's benchmark."""
    for view in dict.fromkeys(view for result in group.cells for view in result.cell.views):
        by_set = [(cells, scored_models(results, group, cells)) for cells in panel_sets(group)]
        names = (key for result in group.cells for key in result.metrics)
        terms = metric_terms(group, (key for key in names if key.startswith(f"{view.prefix}/")))
        for part in parts_of_view(view, scored_models(results, group), by_set, means_note(group)):
            yield replace(part, terms=terms)


def parts_of_view(
    view: View,
    models: Sequence[ModelRuns],
    by_set: Sequence[tuple[CellSet, list[ModelRuns]]],
    note: str,
) -> Iterator[Chart | Table]:
    """`by_set` holds the same models as `models`, in the sets that share a panel of curves."""
    scores = {
        model.name: means
        for model in models
        if not model.lost and (means := mean_std_by_metric([_metrics(view, r) for r in model.runs]))
    }
    name, keys = f"view_{view.prefix}", natural_order(k for means in scores.values() for k in means)
    if view.kind == "curve":
        rows = [_curve_panels(view, *members) for members in by_set]
        yield chart_from_rows(name, view.title, rows, _MEANS_AND_STDS, note)
    elif view.kind == "matrix":
        panels = [_matrix_panel(view, title, means, keys) for title, means in scores.items()]
        yield Chart(name, view.title, panels, _MEANS, note, columns=2)
    elif scores:
        values = [[_mean(means, key) for key in keys] for means in scores.values()]
        panel = Panel("", view.x, view.y, rows=list(scores), columns=keys, values=values)
        yield Chart(name, view.title, [panel], _MEANS, note)
    if view.table != "none":
        table = _table(view, scores, keys, name, f"{_MEANS_AND_STDS} {note}".strip())
        is_open = view.table == "open" if view.table else view.kind == "grid"
        yield replace(table, folded=not is_open)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text))


def _metrics(view: View, run: History) -> dict[str, float]:
    prefix = f"{view.prefix}/"
    return {k.removeprefix(prefix): v for k, v in run.metrics.items() if k.startswith(prefix)}


def _mean(scores: Scores, key: str) -> float | None:
    return scores[key].mean if key in scores else None


def _matrix_axes(keys: list[str]) -> list[list[str]]:
    """The rows and the columns of keys that are `row/column`."""
    return [natural_order(key.partition("/")[part] for key in keys) for part in (0, 2)]


def _matrix_panel(view: View, title: str, scores: Scores, keys: list[str]) -> Panel:
    rows, columns = _matrix_axes(keys)
    values = [[_mean(scores, f"{row}/{column}") for column in columns] for row in rows]
    return Panel(title, view.x, view.y, rows=rows, columns=columns, values=values)


def _curve_panels(view: View, cell_set: CellSet, models: list[ModelRuns]) -> Iterator[Panel]:
    def points(panel: str, run: History) -> Points:
        parts = ((*key.rpartition("/"), value) for key, value in _metrics(view, run).items())
        curve = sorted((float(x), y) for name, _, x, y in parts if name == panel and is_number(x))
        return {x: (x, y) for x, y in curve}

    keys = (key for model in models for run in model.runs for key in _metrics(view, run))
    for name in natural_order(key.rpartition("/")[0] for key in keys):
        lines = mean_lines(models, partial(points, name))
        x = sorted({x for line in lines for x in line.x})
        log = len(x) > 2 and x[0] > 0 and x[-1] - x[-2] > 3 * (x[1] - x[0])
        ticks = {tick: f"{tick:.10g}" for tick in x if log}
        # Without a common label, the panels may show metrics of any size.
        title = cell_set.title_with(name)
        yield Panel(title, view.x, view.y, lines, log, ticks, shares_y=bool(view.y))


def _table(
    view: View, scores: Mapping[str, Scores], keys: list[str], name: str, note: str
) -> Table:
    def titles(columns: list[str]) -> list[str]:
        """A table that stands in the text says what its columns' numbers count."""
        return [f"{view.x} {c}".strip() if view.table == "open" else c for c in columns]

    if view.kind != "matrix":
        entries = [
            [model, *(format_mean_std(means.get(key)) for key in keys)]
            for model, means in scores.items()
        ]
        return Table(["Model", *titles(keys)], entries, note, name, view.title)
    rows, columns = _matrix_axes(keys)
    entries = [
        [model, row, *(format_mean_std(means.get(f"{row}/{column}")) for column in columns)]
        for model, means in scores.items()
        for row in rows
    ]
    header = ["Model", view.y, *titles(columns)]
    return Table(header, entries, note, name, view.title, labels=2)
