"""What a reader must know before trusting a sweep's numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from search_spaces.loading.cells import cell_title
from search_spaces.schema.components import PlugIn
from sweep_service.privacy import redacted_cautions
from sweep_service.reporting.analysis.results import CellResult, Results
from sweep_service.reporting.analysis.time_left import (
    format_duration,
    other_work_left,
    unstarted_trials,
)
from sweep_service.scheduling.downstream import declared_warnings
from trainables.rescoring.notices import old_scoring_warnings
from trainables.rescoring.own_balance import earlier_balance_warnings
from trainables.store.old_formats.shared_references import wrongly_shared_references
from trainables.store.records import EPISODES_AT_ONCE
from trainables.store.redaction.urls import scrub

_MAX_LISTED_FAILURES = 10


def merged_warnings(results: Results) -> list[str]:
    """All warnings, for people: one that several cells share is given once, with their names."""
    about_winners = _merge_over_cells(results, lambda result: result.warnings)
    return [*old_scoring_warnings(results.manifest), *about_winners, *_sweep_warnings(results)]


def unmerged_warnings(results: Results) -> list[str]:
    """All warnings, for `report.json`: one about a winner is repeated for each cell."""
    about_winners = (f"{r.cell.title}: {note}." for r in results.cells for note in r.warnings)
    return [*old_scoring_warnings(results.manifest), *about_winners, *_sweep_warnings(results)]


def _sweep_warnings(results: Results) -> Iterator[str]:
    yield from _budget_warnings(results)
    yield from earlier_balance_warnings(results.manifest)
    yield from wrongly_shared_references(results.manifest.cells)
    if dropped := [cell_title(scrub(cell.axes)) for cell in results.manifest.dropped_cells]:
        yield f"Dropped from the sweep, and not shown: {'; '.join(dropped)}."
    yield from _trial_warnings(results)
    yield from _task_warnings(results)
    yield from _merge_over_cells(results, lambda result: result.cell.left_out_notes)
    yield from _benchmark_cautions(results)
    yield from _merge_over_cells(results, _design_warnings)
    yield from shared_retrain_warnings(results)


def _budget_warnings(results: Results) -> Iterator[str]:
    if not results.spent_budget:
        return
    left = []
    for result in (result for result in results.cells if not result.cancelled):
        if trials := len(result.ranking.unfinished) + unstarted_trials(result).total:
            left.append(
                f"about {trials} {'trials' if trials > 1 else 'trial'} of {result.cell.title}"
            )
    others = Counter(run.trial.task or "Original and Retrain" for run in other_work_left(results))
    left += [
        f"{count} {'runs' if count > 1 else 'run'} of {name}" for name, count in others.items()
    ]
    seconds = results.progress.seconds_left
    duration = f". All that would take about {format_duration(seconds)}" if seconds else ""
    yield (
        f"{results.spent_budget} ended the sweep early, so its winners are the best so far. "
        f"Left: {'; '.join(left)}{duration}. `sweep resume` goes on, with as much again."
    )


def _trial_warnings(results: Results) -> Iterator[str]:
    for run in results.failures[:_MAX_LISTED_FAILURES]:
        yield f"{results.trial_name(run.trial)} {run.state}: {results.reason(run)}"
    if (unlisted := len(results.failures) - _MAX_LISTED_FAILURES) > 0:
        yield f"{unlisted} more failed; the report's table of trials says why."
    for run in results.histories.values():
        if run.pause and results.is_due(run):
            yield f"{run.trial.id} is paused ({run.pause}); `sweep resume` continues it."


def _task_warnings(results: Results) -> Iterator[str]:
    if waiting := sum(map(results.is_due, results.tasks.values())):
        yield f"{waiting} downstream tasks have yet to finish."
    # Cells share a task on a reference model, and the one that began it may have dropped it since.
    cells = {task.trial.id: r.cell for r in results.cells for task in results.all_tasks_of(r)}
    ended_early, diverged = [], []
    prefixes: dict[str, dict[str, None]] = defaultdict(dict)
    for task in results.tasks.values():
        cell, task_name = cells[task.trial.id], str(task.trial.task)
        name, progress = results.trial_name(task.trial), f"{task.done} of {task.trial.total} points"
        if task.state == "completed" and task.done < task.trial.total:
            is_plugin = isinstance(cell.settings.tasks[task_name], PlugIn)
            cause = "" if is_plugin else ", as its training diverged or stopped"
            ended_early.append(f"{name} ended after {progress}{cause}")
        elif task.state == "diverged":
            diverged.append(f"{name} diverged after {progress} ({results.reason(task)})")
        # A task declares which of its metrics count things to warn of, such as prompts it cut.
        declared = declared_warnings(cell, task_name)
        for key, count in (item for step in task.steps for item in (step.metrics or {}).items()):
            prefix, _, last_part = key.rpartition("/")
            if count and last_part in declared:
                prefixes[f"{task_name}: {declared[last_part]}"][prefix] = None
    yield from (f"{note}; means over seeds end there too." for note in ended_early + diverged)
    for note, names in prefixes.items():
        yield f"{note} ({where})." if (where := ", ".join(filter(None, names))) else f"{note}."


def _benchmark_cautions(results: Results) -> Iterator[str]:
    titles = defaultdict(list)
    for cell in results.manifest.cells:
        for note in dict.fromkeys(redacted_cautions(cell, results.manifest.report.quote_rows)):
            titles[note].append(cell.title)
    for note, cells in titles.items():
        yield f"{note}." if len(cells) == len(results.cells) else f"{'; '.join(cells)}: {note}."


def _design_warnings(result: CellResult) -> Iterator[str]:
    """Weaknesses of a cell's settings, which hold however well it ran."""
    cell = result.cell
    if (retrain := cell.references.get("retrain")) and retrain.imported:
        yield (
            f"Retrain's scores were imported from {retrain.model.name}, not computed here; its "
            "rows and prompt were checked, but a log does not say which model made it"
        )
    if len(cell.settings.seeds) == 1:
        yield "a single seed, so the spread is unknown and no lead can be trusted"
    if cell.settings.search.size > 1 and not cell.chosen_on_validation:
        yield "the rate was chosen on the rows that it is scored on, so scores are optimistic"
    reductions = {"scores": cell.reduced} | {name: t.reduced for name, t in cell.tasks.items()}
    for name, reasons in reductions.items():
        if reasons:
            yield f"reduced {name}, not comparable with published ones ({'; '.join(reasons)})"


def shared_retrain_warnings(results: Results) -> Iterator[str]:
    """Only a Retrain that the user gave can be wrong: the sweep builds one for each set of rows."""
    by_model = defaultdict(list)
    for result in results.cells:
        if (retrain := result.cell.references.get("retrain")) and not retrain.model.built_by:
            by_model[retrain.model.digest].append(result)
    for cells in by_model.values():
        hashes = (result.cell.data for result in cells)
        if len({data.get(EPISODES_AT_ONCE, data.get("episodes")) for data in hashes}) > 1:
            yield (
                f"{_cell_names(results, cells)}: {cells[0].cell.references['retrain'].model.name} "
                "is the Retrain of cells that train on different rows, so it is no oracle for any "
                "whose forget rows it has seen; set each one's model.retrain with `per_cell`."
            )


def _merge_over_cells(
    results: Results, warnings_of: Callable[[CellResult], Iterable[str]]
) -> list[str]:
    by_note = defaultdict(list)
    for result in results.cells:
        for note in warnings_of(result):
            by_note[note].append(result)
    return [f"{_cell_names(results, cells)}: {note}." for note, cells in by_note.items()]


def _cell_names(results: Results, cells: list[CellResult]) -> str:
    if len(cells) == len(results.cells) > 1:
        return "Every cell"
    return "; ".join(result.cell.title for result in cells)
