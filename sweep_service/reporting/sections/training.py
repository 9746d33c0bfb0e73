"""The Training section: how each winner's score moved, and what its method recorded."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from search_spaces.schema.components import PlugIn
from sweep_service.privacy import method_has_private_rows
from sweep_service.reporting.analysis.cell_sets import CellSet, panel_sets
from sweep_service.reporting.analysis.results import CellGroup, CellResult, Results
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import metric_title, reduced_note
from sweep_service.reporting.parts.lines import reference_lines
from sweep_service.reporting.parts.tables import ABSENT, Table, format_count, format_number
from sweep_service.reporting.sections.base import GroupContext, Part
from trainables.store.records import GENERATIONS, CellRecord, History

_CAPTION = "The search seed of each winner."
# As a loss and its named terms are logged.
_LOSS, _TERM = "loss", "loss_"
_TYPES_WITHOUT_TEXT = (int, float, bool, type(None))


def training_parts(context: GroupContext) -> Iterator[Part]:
    group, main_metric = context.group, context.group.headline[0]
    score_rows, logged_rows = [], []
    for cell_set in panel_sets(group):
        x_label, lines = _curves(cell_set, main_metric, is_score=True)
        lines += reference_lines(group, main_metric) if lines else []
        score_rows.append([Panel(cell_set.title, x_label, metric_title(group, main_metric), lines)])
        runs = (run for member in cell_set.members for run in _search_run(member.result))
        keys = dict.fromkeys(key for run in runs for step in run.steps for key in step.logged)
        logged_rows.append([_logged_panel(cell_set, key) for key in keys])
    note = reduced_note(group.reduced)
    yield chart_from_rows("epochs", "Score over training", score_rows, _CAPTION, note)
    yield from _loss_charts(group)
    yield chart_from_rows("logged", "What the method logged", logged_rows, _CAPTION)
    yield from _exhibit_tables(context.results, group)


def _loss_charts(group: CellGroup) -> Iterator[Chart]:
    """The loss that each method minimised, and the path of its terms if it has two."""
    cell_sets = panel_sets(group)
    rows = [
        [replace(_logged_panel(each, _LOSS), title=each.title, y=_LOSS, shares_y=False)]
        for each in cell_sets
    ]
    yield chart_from_rows("objective", "The method's loss over training", rows, _CAPTION)
    caption = f"{_CAPTION} Each point is the mean of an epoch's steps."
    rows = [list(_terms_panels(cell_set)) for cell_set in cell_sets]
    yield chart_from_rows("loss_terms", "The loss's two terms against each other", rows, caption)


def _terms_panels(cell_set: CellSet) -> Iterator[Panel]:
    """A panel for each method, since one method's term is not on the scale of another's."""
    panels: dict[tuple[str, ...], list[Line]] = defaultdict(list)
    for member in cell_set.members:
        for run in _search_run(member.result):
            logged = [step.logged for step in run.steps]
            terms = list(dict.fromkeys(k for row in logged for k in row if k.startswith(_TERM)))
            points = [[row[key] for key in terms] for row in logged if row.keys() >= set(terms)]
            if len(terms) == 2 and points:
                (y, x), method = zip(*points, strict=True), member.result.cell.settings.method.name
                panels[method, *terms] += [
                    Line(member.label, x, y, color_index=member.color_index),
                    Line("first epoch", x[:1], y[:1], style="start"),
                ]
    for (method, *terms), lines in panels.items():
        y_label, x_label = (f"{term.removeprefix(_TERM)} term" for term in terms)
        title = cell_set.title_with(method * (len(panels) > 1))
        lines.sort(key=lambda line: line.style == "start")
        yield Panel(title, x_label, y_label, lines, shares_y=False)


def _logged_panel(cell_set: CellSet, key: str) -> Panel:
    """Against optimizer steps, unless a run in it stored only the means of its units."""
    x_label, lines = _curves(cell_set, key, is_score=False)
    runs = [
        (member, run)
        for member in cell_set.members
        for run in _search_run(member.result)
        if any(key in step.logged for step in run.steps)
    ]
    if all(step.by_step for _, run in runs for step in run.steps):
        x_label, lines = "step", []
        for member, run in runs:
            points = {x: logged[key] for x, logged in _logged_by_step(run) if key in logged}
            x, y = list(points), list(points.values())
            lines += [Line(member.label, x, y, color_index=member.color_index)] * bool(x)
    return Panel(cell_set.title_with(key), x_label, "", lines)


def _logged_by_step(run: History) -> Iterator[tuple[int, dict[str, float]]]:
    before = 0
    for unit in run.steps:
        yield from ((before + step, logged) for step, logged in sorted(unit.by_step.items()))
        before += max(unit.by_step)


def _search_run(result: CellResult) -> list[History]:
    """The winner's search trial, which alone is scored at the rungs."""
    return [result.winner.search] if result.winner else []


def _curves(cell_set: CellSet, key: str, is_score: bool) -> tuple[str, list[Line]]:
    """The label of the x axis, and each winner's curve of a score or of a logged value."""
    units = {member.result.cell.unit for member in cell_set.members}
    # One method's epoch is not another's episode or step, so mixed units are scaled to 0–1.
    is_mixed, lines = len(units) > 1, []
    for member in cell_set.members:
        for run in _search_run(member.result):
            by_unit = {s.done: (s.metrics or {}) if is_score else s.logged for s in run.steps}
            points = {done: values[key] for done, values in by_unit.items() if key in values}
            if x := [done / (run.done if is_mixed else 1) for done in points]:
                y = list(points.values())
                lines.append(Line(member.label, x, y, color_index=member.color_index))
    return "share of the run" if is_mixed else units.pop(), lines


def _exhibit_tables(results: Results, group: CellGroup) -> Iterator[Table]:
    """A table for each name in `Advance.exhibits`, with the rows of every unit of training.

    Where the benchmark's rows are private, only built-in methods' numbers are sure to quote none.
    """
    is_private = results.withholds_rows(group)
    by_name: dict[str, list[tuple[CellRecord, int, dict[str, Any]]]] = defaultdict(list)
    for result in group.cells:
        if is_private and isinstance(result.cell.settings.method, PlugIn):
            continue
        if method_has_private_rows(result.cell) and not results.manifest.report.quote_rows:
            continue
        for step in result.runs[0].steps if result.runs else ():
            for name, rows in step.exhibits.items():
                by_name[name] += ((result.cell, step.done, row) for row in rows)
    by_name.pop(GENERATIONS, None)  # They have a section of their own.
    for name, items in by_name.items():
        keys = list(dict.fromkeys(key for *_, row in items for key in row))
        if is_private:
            keys = [
                k for k in keys if all(type(r.get(k)) in _TYPES_WITHOUT_TEXT for *_, r in items)
            ]
        if not keys:
            continue
        entries = [
            [cell.title, format_count(done), *(_format_value(row.get(key)) for key in keys)]
            for cell, done, row in items
        ]
        unit = " or ".join(dict.fromkeys(cell.unit for cell, *_ in items)).capitalize()
        title = name.replace("_", " ").capitalize()
        table = Table(["Cell", unit, *keys], entries, _CAPTION, f"exhibit_{name}", title, labels=2)
        yield replace(table, folded=len(entries) > tables.MAX_UNFOLDED_ROWS)


def _format_value(value: Any) -> str:
    if type(value) is int:
        return format_count(value)
    if type(value) is float:
        return format_number(value, tables.SIGNIFICANT)
    return ABSENT if value is None else value if isinstance(value, str) else json.dumps(value)
