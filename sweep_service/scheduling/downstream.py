"""The downstream tasks that a finished cell calls for."""

from typing import Any

from sweep_service.scheduling.standings import Finalist
from trainables.store.hashing import digest
from trainables.store.records import CellRecord, Role, Trial


def task_trials(cell: CellRecord, winner: Finalist | None) -> list[Trial]:
    """An id is a hash of the task and the model, so cells share those of Original and Retrain."""
    trials = []
    for name, settings in cell.settings.tasks.items():
        for role in sorted(cell.references) if settings.on_references else ():
            reference = cell.references[role]
            trials.append(_trial(cell, name, reference.scored_by, role=role))
        # No later seed takes the place of one that was lost, which would flatter the cell.
        asked = winner.runs[: settings.seeds] if winner else ()
        for run in (each for each in asked if each.state == "completed"):
            own = run.trial.model_dump(include={"lr", "seed", "sampled"})
            trials.append(_trial(cell, name, run.trial.id, **own))
    return trials


def is_current(trial: Trial, cell: CellRecord) -> bool:
    """Whether the cell still has this task, with the same settings."""
    name, subject = str(trial.task), str(trial.subject)
    return name in cell.tasks and _trial(cell, name, subject).id == trial.id


def _trial(
    cell: CellRecord, name: str, subject: str, role: Role | None = None, **own: Any
) -> Trial:
    """Within a folder, a trial's id stands for its weights: what decides them cannot change."""
    task = cell.tasks[name]
    return Trial(
        id=f"{name}-{digest(task.key, subject)}",
        cell=cell.id,
        stage="downstream",
        total=task.total,
        role=role,
        task=name,
        subject=subject,
        **own,
    )
