"""The report's first figure: the cells in the order of their scores."""

from dataclasses import replace

from sweep_service.reporting.analysis.cell_sets import criterion_sets
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import means_note, metric_terms, metric_title
from sweep_service.scheduling.selection import apply_sign

_MAX_ROWS = 20


def scores_chart(group: CellGroup) -> Chart:
    """A panel for each set of cells that can be compared; one for all, if no two can be."""
    sets = [(cells.title, cells.results) for cells in criterion_sets(group)]
    metrics = {result.cell.compared_metric: None for result in group.cells}
    is_ranked = len(metrics) > 1 or any(len(cells) > 1 for _, cells in sets)
    rows = [
        [_panel(group, *each, is_ranked)] for each in (sets if is_ranked else [("", group.cells)])
    ]
    caption = "Each winner's mean; the faint marks are its seeds."
    if not is_ranked and len(sets) > 1:
        caption += " The cells differ in their rows or objective, so they are not ranked."
    names = " or ".join(metric_title(group, key) for key in metrics)
    chart = chart_from_rows("scores", f"{names} of each cell", rows, caption, means_note(group))
    return replace(chart, columns=2, terms=metric_terms(group, metrics))


def _panel(group: CellGroup, title: str, cells: list[CellResult], is_ranked: bool) -> Panel:
    metric = cells[0].cell.compared_metric
    scored = [result for result in cells if metric in result.metrics]
    if is_ranked:
        scored.sort(key=lambda result: -apply_sign(result.cell, result.metrics[metric].mean))
    if len(scored) > _MAX_ROWS:
        part = f"the {'best' if is_ranked else 'first'} {_MAX_ROWS} of {len(scored)} cells"
        title, scored = ": ".join(filter(None, (title, part))), scored[:_MAX_ROWS]
    lines = []
    for row, result in enumerate(scored):
        seeds = [run.metrics[metric] for run in result.runs]
        lines.append(Line("", seeds, [row] * len(seeds), style="seed"))
        lines.append(Line("", [result.metrics[metric].mean], [row], style="point"))
    for role, scores in group.references.items() if scored else ():
        if metric in scores:  # Its ends, and their marks, lie outside the panel.
            lines.append(
                Line(role.title(), [scores[metric]] * 2, [-2, len(scored) + 1], style=role)
            )
    names = [r.cell.title + ("" if r.finished else f" ({r.doubt})") for r in scored]
    return Panel(title, metric_title(group, metric), "", lines, rows=names)
