"""The downstream tasks that a finished cell calls for."""

import re
from typing import Any

from search_spaces.schema.tasks.figures import Figure
from sweep_service.scheduling.race import Finalist
from trainables.store.hashing import digest
from trainables.store.records import CellRecord, Trial, View


def task_trials(cell: CellRecord, winner: Finalist | None) -> list[Trial]:
    """A trial for each of the cell's tasks on each model: the references, and the winner's seeds.

    An id is a hash of the task and the model, so cells share the trials on Original and Retrain.
    """
    trials = []
    for name, settings in cell.settings.tasks.items():
        for role in sorted(cell.references) if settings.on_references else ():
            if not (reference := cell.references[role]).imported:
                trials.append(_trial(cell, name, reference.scored_by, role=role))
        # No later seed takes the place of one that was lost, which would flatter the cell.
        for run in winner.runs[: settings.seeds] if winner else ():
            if run.state == "completed":
                training = run.trial.model_dump(include={"lr", "seed", "sampled"})
                trials.append(_trial(cell, name, run.trial.id, **training))
    return trials


def is_current(trial: Trial, cell: CellRecord) -> bool:
    """Whether the cell still has this task, with the same settings, data and code."""
    name, subject = str(trial.task), str(trial.subject)
    return name in cell.tasks and _trial(cell, name, subject).id == trial.id


def declared_views(cell: CellRecord, name: str) -> tuple[Figure | View, ...] | None:
    """A task's `views`. Formats 2 and 3 store none, but their tasks' settings have them."""
    stored = cell.tasks[name].views
    return cell.settings.tasks[name].views if stored is None else stored


def declared_warnings(cell: CellRecord, name: str) -> dict[str, str]:
    """A task's `warnings`, found in the same way."""
    return cell.tasks[name].warnings or cell.settings.tasks[name].warnings


def _trial(cell: CellRecord, name: str, subject: str, **fields: Any) -> Trial:
    """Within a folder, a trial's id stands for its weights: what decides them cannot change."""
    task = cell.tasks[name]
    # The id names a folder. The key holds the whole name, which tells similar ones apart.
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:60].strip("-") or "task"
    return Trial(
        id=f"{slug}-{digest(task.key, subject)}",
        cell=cell.id,
        version=cell.version,
        stage="downstream",
        total=task.total,
        task=name,
        subject=subject,
        **fields,
    )
