"""The figures of `report.figures`, which may set cells of different groups side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from search_spaces.loading.report_figures import cell_places, figure_problem
from search_spaces.schema.report_figures import Place, ReportFigure
from sweep_service.reporting.analysis.results import CellGroup, CellResult, MeanStd
from sweep_service.reporting.parts.charts import Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import (
    book_label,
    means_note,
    method_labels,
    metric_terms,
    metric_title,
)
from sweep_service.reporting.parts.tables import ABSENT, Table, format_mean_std
from sweep_service.reporting.sections.base import GroupContext, Part
from trainables.store.redaction.urls import scrub

_CAPTION = "Each cell's winner: mean ± standard deviation over seeds."
# Of the distance between two groups of bars.
_GROUP_WIDTH = 0.8


@dataclass(frozen=True)
class _Mark:
    """A cell in a figure."""

    result: CellResult
    group: CellGroup
    place: Place
    color: int
    metrics: tuple[str, ...]
    """The one on the vertical axis is last."""

    @property
    def scores(self) -> list[MeanStd]:
        """Empty if it lacks any."""
        means = self.result.metrics
        return [means[key] for key in self.metrics] if means.keys() >= set(self.metrics) else []

    def line(self, x: Sequence[float], style: str, label: str = "") -> Line:
        y = self.scores[-1]
        std = [y.std] if y.std is not None and x else []
        return Line(label or self.place.series, x, [y.mean], std, style, self.color)


def declared_figure_parts(contexts: Sequence[GroupContext]) -> Iterator[Part | str]:
    groups = [context.group for context in contexts]
    members = [(result, group) for group in groups for result in group.cells]
    for figure in contexts[0].results.manifest.report.figures if contexts else ():
        order = {cell.id: i for i, cell in enumerate(contexts[0].results.manifest.cells)}
        members.sort(key=lambda member: order[member[0].cell.id])
        places = [
            Place(*scrub([place.panel, place.series, place.x]))
            for place in cell_places(figure, [result.cell for result, _ in members])
        ]
        # A folder keeps the cells of earlier runs, which the sweep file was not checked against.
        if problem := figure_problem(figure, places):
            yield f"Not drawn: {problem}."
            continue
        colors = list(dict.fromkeys(place.series for place in places))
        first = (figure.x,) if figure.kind == "scatter" else ()
        marks = [
            _Mark(
                r,
                group,
                place,
                colors.index(place.series),
                (*first, figure.y or r.cell.headline[0]),
            )
            for (r, group), place in zip(members, places, strict=True)
        ]
        yield from _parts(figure, marks)


def _parts(figure: ReportFigure, marks: list[_Mark]) -> Iterator[Part | str]:
    by_panel = defaultdict(list)
    for mark in marks:
        if mark.scores and (mark.place.x is not None or figure.kind != "bars"):
            by_panel[mark.place.panel, mark.metrics].append(mark)
    everyone = CellGroup([mark.result for mark in marks], {})
    if not by_panel:
        wanted = " and ".join(dict.fromkeys(key for mark in marks for key in mark.metrics))
        yield f"'{figure.title}' is not drawn, since no cell has both {figure.x} and {wanted}."
        return
    draw = {"bars": _bars, "lines": _lines, "scatter": _scatter}[figure.kind]
    rows = [
        [replace(draw(figure, shown), title=title, y=metric_title(everyone, metrics[-1]))]
        for (title, metrics), shown in by_panel.items()
    ]
    drawn = [mark for shown in by_panel.values() for mark in shown]
    note = " ".join([*_label_notes(drawn), *_absence_notes(marks, drawn), means_note(everyone)])
    chart = chart_from_rows(f"figure_{figure.title}", figure.title, rows, _CAPTION, note.strip())
    keys = list(dict.fromkeys(key for mark in drawn for key in mark.metrics))
    yield replace(chart, columns=min(3, len(rows)), terms=metric_terms(everyone, keys))
    entries = [
        [
            mark.result.cell.title,
            *(format_mean_std(mark.result.metrics.get(key)) for key in keys),
            ", ".join(method_labels(mark.result.cell.settings)) or ABSENT,
        ]
        for mark in drawn
    ]
    header = ["Cell", *(metric_title(everyone, key) for key in keys), "Note"]
    yield Table(header, entries, means_note(everyone), chart.name, figure.title, folded=True)


def _bars(figure: ReportFigure, marks: list[_Mark]) -> Panel:
    categories = list(dict.fromkeys(mark.place.x for mark in marks))
    series = sorted({mark.color for mark in marks})
    width, lines = _GROUP_WIDTH / len(series), []
    for mark in marks:
        offset = (series.index(mark.color) - (len(series) - 1) / 2) * width
        bar = mark.line([categories.index(mark.place.x) + offset], "column")
        lines.append(replace(bar, width=width))
    for x, category in enumerate(categories):
        ends = [x - _GROUP_WIDTH / 2, x + _GROUP_WIDTH / 2]
        alike = [mark for mark in marks if mark.place.x == category]
        lines += (Line(r.title(), ends, y * 2, style=r) for r, y in _references(alike))
    return Panel("", "", "", lines, ticks=dict(enumerate(map(str, categories))))


def _lines(figure: ReportFigure, marks: list[_Mark]) -> Panel:
    lines, curves = [], defaultdict(list)
    for mark in marks:
        if mark.place.x is None:
            lines.append(mark.line([], "level"))
        else:
            curves[mark.color].append(mark.line([float(mark.place.x)], "cell"))
    for points in curves.values():
        points.sort(key=lambda point: point.x[0])
        std = [p.std[0] for p in points] if all(p.std for p in points) else []
        x, y = [point.x[0] for point in points], [point.y[0] for point in points]
        lines.append(replace(points[0], x=x, y=y, std=std))
    lines += (Line(role.title(), y=y, style=role) for role, y in _references(marks))
    return Panel("", figure.x.rpartition(".")[2], "", lines)


def _scatter(figure: ReportFigure, marks: list[_Mark]) -> Panel:
    first, lines, joined = marks[0].place.x, [], defaultdict(list)
    for mark in marks:
        (x, y), place = mark.scores, mark.place
        label = place.series if place.x is None else f"{place.series}, {place.x}"
        lines.append(mark.line([x.mean], "point" if place.x == first else "hollow", label))
        if x.std:
            ends = [x.mean - x.std, x.mean + x.std]
            lines.append(Line("", ends, [y.mean] * 2, style="spread", color_index=mark.color))
        joined[mark.color].append((x.mean, y.mean))
    for color, points in joined.items():
        xs, ys = zip(*points, strict=True)
        lines.append(Line("", xs, ys, style="link", color_index=color))
    lines += (Line(r.title(), xy[:1], xy[1:], style=r) for r, xy in _references(marks))
    return Panel("", metric_title(marks[0].group, figure.x), "", lines)


def _references(marks: Sequence[_Mark]) -> Iterator[tuple[str, list[float]]]:
    """Original's and Retrain's scores, where all these cells agree on them."""
    for role in marks[0].group.references:
        scores = {
            tuple(mark.group.references.get(role, {}).get(key) for key in mark.metrics)
            for mark in marks
        }
        known = [score for score in next(iter(scores)) if score is not None]
        if len(scores) == 1 and len(known) == len(marks[0].metrics):
            yield role, known


def _label_notes(marks: Sequence[_Mark]) -> Iterator[str]:
    """Each label with the series that have it. The table has those that vary within a series."""
    by_series, by_label = defaultdict(list), defaultdict(list)
    for mark in marks:
        by_series[mark.place.series].append(mark.result.cell)
    for series, cells in by_series.items():
        labels = {", ".join(method_labels(cell.settings)) for cell in cells}
        by_label[labels.pop() if len(labels) == 1 else "labelled in the table"].append(series)
    books = {book_label(mark.result.cell.settings.benchmark) for mark in marks}
    by_label[books.pop() if len(books) == 1 else ""].append("Original")
    for label, names in by_label.items():
        if label:
            yield f"{label[0].upper()}{label[1:]}: {'; '.join(names)}."


def _absence_notes(marks: Sequence[_Mark], drawn: Sequence[_Mark]) -> Iterator[str]:
    shown = {mark.result for mark in drawn}
    absent = [m.result.cell.title for m in marks if m.result not in shown and not m.result.lost]
    if absent:
        yield f"Left out, for lack of a score or a place: {'; '.join(absent)}."
    if doubts := [f"{r.cell.title} ({r.doubt})" for m in drawn if not (r := m.result).finished]:
        yield f"The best so far: {'; '.join(doubts)}."
