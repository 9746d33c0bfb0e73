"""Where a sweep stands, for `sweep status` and the live table."""

from collections import Counter
from typing import Any

from sweep_service.reporting.analysis.results import CellGroup, CellResult, Results
from sweep_service.reporting.analysis.time_left import format_duration, trial_counts
from sweep_service.reporting.parts.labels import lost_seed_states, means_note, metric_title
from sweep_service.reporting.parts.tables import ABSENT, Table, format_lr, format_number
from trainables.store.records import CellRecord, History


def sweep_state(results: Results, live: bool) -> str:
    """`live` says whether a driver holds the folder."""
    return "running" if live else results.outcome or "interrupted"


def overview(results: Results, live: bool) -> dict[str, Any]:
    """The keys that `sweep status` and `sweep list` share. Unknown `seconds_left` are None."""
    done, total = trial_counts(results)
    state = sweep_state(results, live)
    return {
        "name": results.manifest.name,
        "state": state,
        "progress": {"done": done, "total": total, "unit": "trial"},
        "seconds_left": 0.0 if results.outcome and not live else results.progress.seconds_left,
        "spent_budget": results.spent_budget,
    }


def time_left_phrase(seconds: float | None) -> str:
    """Return text such as `; about 12 min left`, or nothing if there is no estimate."""
    return f"; about {format_duration(seconds)} left" if seconds else ""


def status_document(results: Results, live: bool) -> dict[str, Any]:
    """What `sweep status --json` prints. Without a live driver, begun trials count as paused."""

    def entry(run: History, cell: CellRecord) -> dict[str, Any]:
        trial = run.trial
        unit = {"finetune": "epoch", "reference": "episode"}.get(trial.stage, cell.unit)
        if trial.task:
            unit = cell.tasks[trial.task].unit
        return {
            "id": trial.id,
            **({"role": trial.role} if trial.role else {"cell": cell.axes}),
            "stage": trial.stage,
            **({"task": trial.task, "subject": trial.subject} if trial.task else {}),
            "lr": trial.lr,
            "seed": trial.seed,
            "progress": {"done": run.done, "total": max(trial.total, run.done), "unit": unit},
            "state": "paused" if run.state == "running" and not live else run.state,
            "stop_reason": results.reason(run),
        }

    cells = {cell.id: cell for cell in results.manifest.cells}
    trials = [entry(run, cells[run.trial.cell]) for run in results.histories.values()]
    # Cells share a task on a reference model, and the one that began it may have dropped it since.
    tasks = {t.trial.id: entry(t, r.cell) for r in results.cells for t in results.all_tasks_of(r)}
    return overview(results, live) | {
        "cancelled": [result.cell.axes for result in results.cells if result.cancelled],
        "trials": [trial for trial in trials if "role" not in trial],
        "references": [trial for trial in trials if "role" in trial],
        "downstream": list(tasks.values()),
    }


def cell_tables(results: Results) -> list[Table]:
    """A table for each group: each cell's ended and running trials, and its best scores so far."""
    return list(map(_group_table, results.groups))


def _group_table(group: CellGroup) -> Table:
    keys = group.first_cell.headline

    def row(result: CellResult) -> list[str]:
        runs = result.ranking.histories
        ended = sum(run.outcome is not None for run in runs)
        planned = len(runs) if result.finished else max(len(runs), result.cell.planned_trials)
        begun = " ".join(f"{run.done}/{run.trial.total}" for run in runs if run.state == "running")
        means = (result.metrics[key].mean if key in result.metrics else None for key in keys)
        scores = (lost_seed_states(result.lost) or format_number(mean) for mean in means)
        progress = f"{ended}/{planned}", "cancelled" if result.cancelled else begun or ABSENT
        return [result.cell.title, *progress, format_lr(result.lr), *scores]

    header = ["Cell", "Trials", "Begun", "Best rate", *(metric_title(group, key) for key in keys)]
    return Table(header, list(map(row, group.cells)), means_note(group))


def describe_reference_trial(run: History) -> str:
    """Return text such as `Fine-tuning Original` or `Scoring Retrain`."""
    verb = "Fine-tuning" if run.trial.stage == "finetune" else "Scoring"
    return f"{f'{run.trial.task} on' if run.trial.task else verb} {str(run.trial.role).title()}"


def summary_line(results: Results) -> str:
    """Return text such as `Scoring Retrain 0/1, 3 completed, 2 begun`."""
    runs = results.histories.values()
    phrases = [
        f"{describe_reference_trial(run)} {run.done}/{run.trial.total}"
        for run in runs
        if run.trial.role and run.outcome is None
    ]
    for state, count in Counter(run.state for run in runs if not run.trial.role).items():
        phrases.append(f"{count} {'begun' if state == 'running' else state}")
    if results.tasks:
        ended = sum(task.outcome is not None for task in results.tasks.values())
        phrases.append(f"{ended}/{len(results.tasks)} downstream tasks ended")
    return ", ".join(phrases)
