"""What a benchmark or method asks to have shown: its `View`s of final metrics, and its exhibits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from search_spaces.settings import PlugIn
from sweep_service.privacy import method_has_rows
from sweep_service.reporting.charts import Chart, Panel, chart_of
from sweep_service.reporting.families import Family, Model, families, in_order, lines_of
from sweep_service.reporting.results import Group, Results, Spread, spreads
from sweep_service.reporting.tables import (
    ABSENT,
    MOST_UNFOLDED,
    SIGNIFICANT,
    Table,
    count,
    means_note,
    number,
    spread,
)
from trainables.store.records import CellRecord, History, View

_GENERATIONS = "generations"
_NUMBERS = (int, float, bool, type(None))
_NUMBER = r"-?\d+(\.\d+)?(e[+-]?\d+)?"


def models_of(results: Results, group: Group, family: Family | None = None) -> list[Model]:
    """The scored references, then the winners of `family` or of the whole group."""
    models = [
        Model(role.title(), role.title(), [results.histories[scored_by]], role)
        for role, metrics in group.references.items()
        if metrics and (scored_by := group.first.references[role].scored_by)
    ]
    if not family:
        return models + [
            Model(e.cell.title, e.cell.title, e.runs, lost=e.lost) for e in group.cells if e.runs
        ]
    return models + [
        Model(
            each.result.cell.title, each.label, each.result.runs, None, each.shade, each.result.lost
        )
        for each in family.members
        if each.result.runs
    ]


def view_parts(results: Results, group: Group) -> Iterator[Chart | Table]:
    note = means_note(group)
    for view in dict.fromkeys(each for result in group.cells for each in result.cell.views):
        models = (each for each in models_of(results, group) if not each.lost)
        found = ((model.name, _under(view, model)) for model in models)
        scores = {name: own for name, own in found if own}
        name, keys = f"view_{view.prefix}", in_order(k for own in scores.values() for k in own)
        caption = "Means over seeds."
        if view.kind == "curve":
            rows = [
                _curves(view, each, models_of(results, group, each)) for each in families(group)
            ]
            yield chart_of(name, view.title, rows, "Mean ± standard deviation over seeds.", note)
        elif view.kind == "matrix":
            panels = [_matrix(view, title, own, keys) for title, own in scores.items()]
            yield Chart(name, view.title, panels, caption, note, columns=2)
        elif scores:
            values = [[_mean(own.get(key)) for key in keys] for own in scores.values()]
            panel = Panel("", view.x, view.y, rows=list(scores), columns=keys, values=values)
            yield Chart(name, view.title, [panel], caption, note)
        yield _values_table(view, scores, keys, name, note)


def exhibit_tables(results: Results, group: Group) -> Iterator[Table]:
    """One for each name, with the rows of every unit of each winner's search seed.

    Where rows are private, only built-in methods' numbers are known to quote none.
    """
    private = results.withholds_rows(group)
    joined: dict[str, list[tuple[CellRecord, int, dict[str, Any]]]] = defaultdict(list)
    for result in group.cells:
        if private and isinstance(result.cell.settings.method, PlugIn):
            continue
        if method_has_rows(result.cell) and not results.manifest.report.quote_rows:
            continue
        for step in result.runs[0].steps if result.runs else ():
            for name, rows in step.exhibits.items():
                joined[name] += ((result.cell, step.done, row) for row in rows)
    joined.pop(_GENERATIONS, None)
    for name, found in joined.items():
        keys = list(dict.fromkeys(key for *_, row in found for key in row))
        if private:
            keys = [k for k in keys if all(type(row.get(k)) in _NUMBERS for *_, row in found)]
        if not keys:
            continue
        entries = [
            [cell.title, count(done), *(_entry(row.get(key)) for key in keys)]
            for cell, done, row in found
        ]
        unit = " or ".join(dict.fromkeys(cell.unit for cell, *_ in found)).capitalize()
        title, note = name.replace("_", " ").capitalize(), "The search seed of each winner."
        table = Table(["Cell", unit, *keys], entries, note, f"exhibit_{name}", title)
        yield replace(table, labels=2, folded=len(entries) > MOST_UNFOLDED)


def generations_table(results: Results, group: Group) -> Table:
    """Cells that forget different things share a reference, but differ on a question's side."""
    references: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    winners: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    models = models_of(results, group)
    for model in models:
        for row in model.runs[0].steps[-1].exhibits.get(_GENERATIONS, ()):
            asked = row["question"], row["answer"]
            if not model.role:
                winners[row["side"], *asked][model.name] = row["generation"]
                continue
            references[asked][model.name] = row["generation"]
            if models[-1].role:  # No winner has been asked anything yet.
                winners[row["side"], *asked] = {}
    rows = [
        [side, question, *each]
        for (side, question, answer), own in winners.items()
        for each in (("Expected", answer), *references[question, answer].items(), *own.items())
    ]
    note = "Greedy answers; a winner's are its search seed's. Scores miss gibberish and invention."
    header = ["Side", "Question", "Model", "Answer"]
    return Table(header, rows, note, _GENERATIONS, "Generations", labels=3, cards=True)


def _under(view: View, model: Model) -> dict[str, Spread]:
    return spreads([_named(view, run) for run in model.runs])


def _named(view: View, run: History) -> dict[str, float]:
    prefix = f"{view.prefix}/"
    return {k.removeprefix(prefix): v for k, v in run.metrics.items() if k.startswith(prefix)}


def _mean(score: Spread | None) -> float | None:
    return score.mean if score else None


def _matrix(view: View, title: str, scores: Mapping[str, Spread], keys: list[str]) -> Panel:
    rows, columns = (in_order(key.partition("/")[part] for key in keys) for part in (0, 2))
    values = [[_mean(scores.get(f"{row}/{column}")) for column in columns] for row in rows]
    return Panel(title, view.x, view.y, rows=rows, columns=columns, values=values)


def _curves(view: View, family: Family, models: list[Model]) -> Iterator[Panel]:
    def points(run: History, panel: str) -> list[tuple[float, float]]:
        found = ((*key.rpartition("/"), value) for key, value in _named(view, run).items())
        placed = ((x, value) for own, _, x, value in found if own == panel)
        return sorted((float(x), value) for x, value in placed if re.fullmatch(_NUMBER, x))

    keys = (key for model in models for run in model.runs for key in _named(view, run))
    for name in in_order(key.rpartition("/")[0] for key in keys):
        lines = lines_of(models, lambda run: points(run, name))  # noqa: B023
        x = sorted({x for line in lines for x in line.x})
        log = len(x) > 2 and x[0] > 0 and x[-1] - x[-2] > 3 * (x[1] - x[0])
        ticks = {each: f"{each:.10g}" for each in x if log}
        yield Panel(family.titled(name), view.x, view.y, lines, log, ticks)


def _values_table(
    view: View, scores: Mapping[str, Mapping[str, Spread]], keys: list[str], name: str, note: str
) -> Table:
    table = Table([], [], f"Mean ± standard deviation over seeds. {note}".strip(), name, view.title)
    if view.kind != "matrix":
        rows = [[model, *(spread(own.get(key)) for key in keys)] for model, own in scores.items()]
        return replace(table, header=["Model", *keys], rows=rows, folded=view.kind != "grid")
    outer, inner = (in_order(key.partition("/")[part] for key in keys) for part in (0, 2))
    rows = [
        [model, row, *(spread(own.get(f"{row}/{column}")) for column in inner)]
        for model, own in scores.items()
        for row in outer
    ]
    return replace(table, header=["Model", view.y, *inner], rows=rows, labels=2, folded=True)


def _entry(value: Any) -> str:
    if type(value) is int:
        return count(value)
    if type(value) is float:
        return number(value, SIGNIFICANT)
    return ABSENT if value is None else value if isinstance(value, str) else json.dumps(value)
