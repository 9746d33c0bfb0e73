"""Where a sweep stands."""

from collections import Counter
from typing import Any

from sweep_service.reporting.results import Results
from sweep_service.reporting.tables import (
    ABSENT,
    Table,
    means_note,
    metric_title,
    missing,
    number,
    rate,
)
from trainables.store.records import History


def sweep_state(results: Results, live: bool) -> str:
    return "running" if live else results.outcome or "interrupted"


def status_document(results: Results, live: bool) -> dict[str, Any]:
    """`live` says whether a driver holds the folder; without one, begun trials are paused."""
    cells = {cell.id: cell for cell in results.manifest.cells}

    def entry(history: History) -> dict[str, Any]:
        trial, cell = history.trial, cells[history.trial.cell]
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
            "progress": {
                "done": history.done,
                "total": max(trial.total, history.done),
                "unit": unit,
            },
            "state": "paused" if history.state == "running" and not live else history.state,
            "stop_reason": results.reason(history),
        }

    histories = results.histories.values()
    return {
        "name": results.manifest.name,
        "state": sweep_state(results, live),
        "trials": [entry(each) for each in histories if not each.trial.role],
        "references": [entry(each) for each in histories if each.trial.role],
        "downstream": [entry(each) for each in results.tasks.values()],
    }


def cell_tables(results: Results) -> list[Table]:
    """For each group of cells: trials ended and running, and the leader so far."""
    tables = []
    for group in results.groups:
        headline, rows = group.first.headline, []
        for result in group.cells:
            histories = result.standings.histories
            ended = sum(each.outcome is not None for each in histories)
            planned = len(histories) if result.finished else result.cell.planned_trials
            begun = [f"{e.done}/{e.trial.total}" for e in histories if e.state == "running"]
            scores = (result.metrics[k].mean if k in result.metrics else None for k in headline)
            progress = f"{ended}/{max(planned, len(histories))}", " ".join(begun) or ABSENT
            means = (missing(result.lost) or number(each) for each in scores)
            rows.append([result.cell.title, *progress, rate(result.lr), *means])
        titles = (metric_title(group, key) for key in headline)
        tables.append(
            Table(
                ["Cell", "Trials", "Begun", "Best rate", *titles],
                rows,
                means_note(group),
            )
        )
    return tables


def activity(history: History) -> str:
    """What a trial on a reference model does."""
    if history.trial.task:
        return f"{history.trial.task} on {str(history.trial.role).title()}"
    verb = "Fine-tuning" if history.trial.stage == "finetune" else "Scoring"
    return f"{verb} {str(history.trial.role).title()}"


def summary_line(results: Results) -> str:
    states = Counter(each.state for each in results.histories.values() if not each.trial.role)
    preparing = [
        f"{activity(each)} {each.done}/{each.trial.total}"
        for each in results.histories.values()
        if each.trial.role and each.outcome is None
    ]
    counts = [
        f"{count} {'begun' if state == 'running' else state}" for state, count in states.items()
    ]
    ended = sum(each.outcome is not None for each in results.tasks.values())
    tasks = [f"{ended}/{len(results.tasks)} downstream tasks ended"] if results.tasks else []
    return ", ".join(preparing + counts + tasks)
