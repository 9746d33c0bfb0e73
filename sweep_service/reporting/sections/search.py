"""The Search section: scores against the learning rate."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sweep_service.reporting.analysis.cell_sets import CellSet, panel_sets
from sweep_service.reporting.analysis.peaks import WIDTH_SHARE
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import metric_terms, metric_title, reduced_note
from sweep_service.reporting.parts.lines import reference_lines
from sweep_service.reporting.parts.tables import (
    ABSENT,
    Number,
    Table,
    format_lr,
    format_number,
    format_setting,
)
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.finalists import finalists_table
from trainables.store.records import History

# With fewer completed trials than this, a cell's curve has no shape.
_MIN_RATES_FOR_CURVE = 3
# Values that span more than this factor get a logarithmic axis.
_MAX_LINEAR_SPAN = 30


def search_parts(context: GroupContext) -> Iterator[Chart | Table]:
    group, cell_sets = context.group, panel_sets(context.group)
    note = reduced_note(group.reduced)

    yield finalists_table(group)
    yield _peaks_table(group)
    rows = [[_cell_panel(group, m.result) for m in cell_set.members] for cell_set in cell_sets]
    caption = "The search seed. Marks on the lower edge are trials without a score."
    chart = chart_from_rows("learning_rates", "Score against learning rate", rows, caption, note)
    placeholder = Panel("No trial has a learning rate yet", "learning rate", "")
    terms = metric_terms(group, (result.cell.metric for result in group.cells))
    yield replace(chart, panels=chart.panels or [placeholder], terms=terms)

    rows = [list(_setting_panels(group, result)) for result in group.cells]
    title = "Score against the other searched settings"
    caption = "The search seed. The trials differ in their rates too."
    yield chart_from_rows("searched_settings", title, rows, caption, note)

    rows = [[_metric_panel(group, cells, key) for key in group.headline] for cells in cell_sets]
    title = "Each headline metric against learning rate"
    caption = "Completed trials of the search seed."
    yield chart_from_rows("rate_components", title, rows, caption, note)


def _peaks_table(group: CellGroup) -> Table:
    rows = []
    for result in group.cells:
        if peak := result.peak:
            rates = [result.peak_lr, *(float(f"{end:.3g}") for end in (peak.low, peak.high))]
            faults = (f"{format_lr(f.lr)}: {f.fault}" for f in result.ranking.finalists if f.fault)
            width = f"{'over ' * bool(peak.open_ends)}×{peak.width:.1f}"
            shape = [width, f"×{peak.step:.2f}", format_number(peak.gain)]
            rows.append([result.cell.title, *map(format_lr, rates), *shape])
            rows[-1].append("; ".join(faults) or ABSENT)
    header = ["Cell", "Rate", "From", "To", "Width", "Step", "Gain left", "Did not hold"]
    note = (
        f"Between From and To, the search seed scores within {WIDTH_SHARE:.0%} of the winner; a "
        "wider peak is easier to tune. Slower pruned trials count with their forecast. Step is "
        "the ratio to the further of the two rates tried next to the winner, and Gain left is the "
        "most that a rate between them could add, if the curve is a bell or a dome there."
    )
    return Table(header, rows, note, "peaks", "Each cell's peak")


def _cell_panel(group: CellGroup, result: CellResult) -> Panel:
    """Every search trial of one cell, marked by how it ended. Only completed scores are final."""
    metric, runs = result.cell.metric, _searches_by_rate(result)
    by_state: dict[str, list[History]] = defaultdict(list)
    for run in runs:
        state = "unscored" if run.state == "pruned" and not run.metrics else run.state
        by_state[state if run.outcome else "unfinished"].append(run)
    # Trials that differ in more than the rate lie on no one curve, so their points are not joined.
    completed_style = "point" if result.cell.settings.search.space else "cell"
    faults = {each.search.trial.id for each in result.ranking.finalists if each.fault}
    faulty = [run for run in runs if run.trial.id in faults]
    lines = [
        _score_line("completed", by_state["completed"], metric, completed_style),
        _score_line("pruned (score when stopped)", by_state["pruned"], metric, "pruned"),
        _score_line("did not hold on another seed", faulty, metric, "beyond"),
        _score_line("winner", result.runs[:1] if result.lr else [], metric, "winner"),
    ]
    if result.peak and (top := result.ranking.winner) and top.completed:
        ends, level = [result.peak.low, result.peak.high], top.completed[0].metrics[metric]
        lines.insert(0, Line("width of the peak", ends, [level] * 2, style="whisker"))
    for style in ("unscored", "diverged", "failed", "unfinished"):
        label = "pruned before scoring" if style == "unscored" else style
        lines.append(Line(label, list(map(_lr, by_state[style])), style=style))
    lines = [*(line for line in lines if line.x), *reference_lines(group, metric)] if runs else []
    ticks = {_lr(run): format_lr(run.trial.lr) for run in runs}
    y_label = metric_title(group, metric)
    return Panel(result.cell.title, "learning rate", y_label, lines, True, ticks)


def _setting_panels(group: CellGroup, result: CellResult) -> Iterator[Panel]:
    """For each key of `search.space`, the scores of the cell's trials against its value."""
    metric = result.cell.metric
    scored = [run for run in _counted_searches(result) if metric in run.metrics]
    kinds = (
        ("completed", "point", [run for run in scored if run.state == "completed"]),
        ("pruned (score when stopped)", "pruned", [r for r in scored if r.state == "pruned"]),
        ("winner", "winner", result.runs[:1]),
    )
    for key in dict.fromkeys(key for run in scored for key in run.trial.sampled):
        drawn = (run.trial for run in (*scored, *result.runs[:1]) if key in run.trial.sampled)
        entries = {trial.id: format_setting(trial.sampled[key]) for trial in drawn}
        places = {name: e.value for name, e in entries.items() if isinstance(e, Number)}
        ticks: dict[float, str] = {}
        if len(places) < len(entries):  # Choices that are not numbers stand side by side.
            choices = sorted(set(entries.values()))
            places = {name: choices.index(entry) for name, entry in entries.items()}
            ticks = dict(enumerate(choices))
        lines = []
        for label, style, runs in kinds:
            if runs := [run for run in runs if run.trial.id in places]:
                x, y = [places[run.trial.id] for run in runs], [run.metrics[metric] for run in runs]
                lines.append(Line(label, x, y, style=style))
        log_x = 0 < _MAX_LINEAR_SPAN * min(places.values()) < max(places.values())
        yield Panel(result.cell.title, key, metric_title(group, metric), lines, log_x, ticks)


def _metric_panel(group: CellGroup, cell_set: CellSet, key: str) -> Panel:
    """One metric of several cells' completed search trials."""
    lines = []
    for member in cell_set.members:
        runs = [run for run in _searches_by_rate(member.result) if run.state == "completed"]
        style = "point" if member.result.cell.settings.search.space else "cell"
        if (line := _score_line(member.label, runs, key, style)).x:
            lines.append(replace(line, color_index=member.color_index))
    ticks: dict[float, str] = {lr: format_lr(lr) for line in lines for lr in line.x}
    has_curve = any(len(line.x) >= _MIN_RATES_FOR_CURVE for line in lines)
    lines = lines + reference_lines(group, key) if has_curve else []
    return Panel(cell_set.title, "learning rate", metric_title(group, key), lines, True, ticks)


def _lr(run: History) -> float:
    return run.trial.lr or 0


def _searches_by_rate(result: CellResult) -> list[History]:
    return sorted(filter(_lr, _counted_searches(result)), key=_lr)


def _counted_searches(result: CellResult) -> list[History]:
    """A completed trial that counts with an earlier epoch is cut there."""
    runs = []
    for run in result.ranking.searches:
        step = result.ranking.selection.counted_step(run) if run.state == "completed" else None
        runs.append(replace(run, steps=run.steps[: step.done]) if step else run)
    return runs


def _score_line(label: str, runs: list[History], key: str, style: str) -> Line:
    scored = [run for run in runs if key in run.metrics]
    return Line(label, list(map(_lr, scored)), [run.metrics[key] for run in scored], style=style)
