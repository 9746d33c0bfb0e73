"""Downstream tasks and diagnostics: the figures that each declares, and a table of its metrics."""

from collections.abc import Iterator
from dataclasses import replace

from search_spaces.schema.tasks.figures import Figure
from search_spaces.schema.tasks.registry import is_built_in_task
from sweep_service.reporting.analysis.definitions import task_definition
from sweep_service.reporting.analysis.results import mean_std_by_metric
from sweep_service.reporting.analysis.task_findings import beyond_original, summed_up_tasks
from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.equal_score import equal_score_tables
from sweep_service.reporting.parts.labels import as_terms, lost_seed_states
from sweep_service.reporting.parts.lines import ModelRuns
from sweep_service.reporting.parts.tables import (
    ABSENT,
    SIGNIFICANT,
    Missing,
    Table,
    format_count,
    format_mean_std,
    format_seed_count,
)
from sweep_service.reporting.parts.task_figures import default_figures, figure_chart
from sweep_service.reporting.parts.task_runs import MEANS_NOTE, TaskRuns, incomplete_runs
from sweep_service.reporting.parts.views import parts_of_view
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.scheduling.downstream import declared_views
from sweep_service.scheduling.race import LOST_STATES
from trainables.store.records import History, View


def task_parts(context: GroupContext) -> Iterator[Chart | Table]:
    """Several attacks are folded away, since the table of recovery sums them up."""
    results, group = context.results, context.group
    summed_up = {name for result in group.cells for name in summed_up_tasks(result)}
    for name in dict.fromkeys(name for result in group.cells for name in result.cell.tasks):
        task = TaskRuns(name, results, group)
        for part in _parts_of(task) if task.models else ():
            yield replace(part, folded=True) if name in summed_up else part


def _parts_of(task: TaskRuns) -> Iterator[Chart | Table]:
    name = task.name
    # A user's label must not take the file name of another part, nor two labels one title.
    file, heading = (name, "") if is_built_in_task(name) else (f"task_{name}", f"{name}: ")
    declared = [declared_views(result.cell, name) for result in task.cells]
    views = _merged([view for views in declared for view in views or ()])
    default = default_figures(task) if None in declared else []
    found = ((k, task_definition(r.cell, name, k)) for k in task.metric_names for r in task.cells)
    terms, caution = as_terms(found), _caution(task)
    for number, view in enumerate(views + default):
        if isinstance(view, Figure):
            chart = figure_chart(task, view, f"{file}_{view.title}" if number else file)
            yield replace(chart, title=heading + chart.title, terms=terms, caution=caution)
            yield from equal_score_tables(task, view, file)
        else:
            yield from (replace(p, terms=terms) for p in _view_parts(task, view, file, heading))
    table = _metrics_table(task)
    note = f"{caution} {table.note}".strip()
    yield replace(table, name=file, folded=bool(views), terms=terms, note=note)


def _caution(task: TaskRuns) -> str:
    """Why the task's scores, or some of them, say nothing about the methods."""
    found = [beyond_original(task.results, r, task.name) for r in task.cells if r.finished]
    if found and all(is_all for _, is_all in found):
        return "No result: Original cannot do this task either, so it does not show what was lost."
    if keys := list(dict.fromkeys(key for keys, _ in found for key in keys)):
        return f"Original fails these, so they do not show what was lost: {', '.join(keys)}."
    finals = [run.metrics for model in task.models for run in task.final(model).runs]
    has_original = any(model.role == "original" for model in task.models)
    if has_original and len(finals) > 1 and finals[0] and all(f == finals[0] for f in finals):
        return "Every model so far ends with Original's scores, so this task tells none apart."
    return ""


def _merged(views: list[Figure | View]) -> list[Figure | View]:
    """Cells may give a task other settings, and so a figure of one title other plots."""
    merged: dict[object, Figure | View] = {}
    for view in views:
        key = view.title if isinstance(view, Figure) else view
        if isinstance(view, Figure) and isinstance(earlier := merged.get(key), Figure):
            plots = tuple(dict.fromkeys(earlier.plots + view.plots))
            view = earlier.model_copy(update={"plots": plots})
        merged[key] = view
    return list(merged.values())


def _view_parts(task: TaskRuns, view: View, file: str, heading: str) -> Iterator[Chart | Table]:
    by_set = [(cell_set, list(map(task.final, models))) for cell_set, models in task.by_set]
    for part in parts_of_view(view, list(map(task.final, task.models)), by_set, task.note):
        yield replace(part, name=f"{file}_{view.prefix}", title=heading + part.title)


def _metrics_table(task: TaskRuns) -> Table:
    """A row for each model; or for each model and epoch, up to the first that a seed lacks."""
    names, rows = task.metric_names, []
    for model in task.models:
        for epoch, seed_metrics, incomplete in _table_rows(task, model):
            scores = mean_std_by_metric(seed_metrics) if seed_metrics and not model.lost else {}
            gap = lost_seed_states(model.lost) or _why_incomplete(incomplete)
            complete, lost = len(model.runs) - len(incomplete), len(incomplete) + len(model.lost)
            seeds = ABSENT if model.role else format_seed_count(complete, lost)
            entries = [
                gap if gap and key not in scores else format_mean_std(scores.get(key), SIGNIFICANT)
                for key in names
            ]
            rows.append([model.name, *[epoch] * task.has_epochs, seeds, *(entries or [gap])])
    header = ["Model", *["Epoch"] * task.has_epochs, "Seeds", *(names or ["Result"])]
    note = f"{MEANS_NOTE} {task.note}".strip()
    return Table(header, rows, note, title=f"Results of {task.name}", labels=1 + task.has_epochs)


def _table_rows(
    task: TaskRuns, model: ModelRuns
) -> Iterator[tuple[str, list[dict[str, float]], list[History]]]:
    """For each row: its epoch, each seed's metrics there, and the seeds that ended before it."""
    incomplete = incomplete_runs(model)
    if model.lost or not task.has_epochs:
        yield ABSENT, [run.metrics for run in task.final(model).runs], incomplete
        return
    seeds = [{step.epoch or 0: step.metrics or {} for step in run.steps} for run in model.runs]
    epochs = [epoch for epoch in seeds[0] if all(epoch in seed for seed in seeds)]
    for epoch in epochs:
        yield format_count(epoch), [seed[epoch] for seed in seeds], []
    if ended := [run for run in incomplete if len(run.steps) == len(epochs)]:
        yield f"after {epochs[-1]}" if epochs else format_count(0), [], ended


def _why_incomplete(runs: list[History]) -> Missing:
    words = (run.state if run.state in LOST_STATES else "ended early" for run in runs)
    return Missing(", ".join(dict.fromkeys(words)))
