"""From a task's settings to the task, and to the key of its results."""

import pkgutil
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.identity import identity
from search_spaces.loading import without_locations
from search_spaces.sweep import TrialSettings
from search_spaces.tasks import TaskSettings
from trainables.downstream.task import Task
from trainables.interfaces import Benchmark
from trainables.store.hashing import digest
from trainables.store.records import Source, TaskRecord

_ONE_PROCESS = {"workers": 1, "engine": "torch", "zero_stage": 0}


def open_task(settings: TaskSettings, trial: TrialSettings, benchmark: Benchmark) -> Task[Any]:
    # No more rows at once than one of the trial's own ranks took.
    train = trial.train.model_copy(
        update=_ONE_PROCESS | {"micro_batch_size": trial.train.micro_rows}
    )
    kind = pkgutil.resolve_name(settings.implementation)
    return kind(settings, trial.model_copy(update={"train": train}), benchmark)


def task_records(
    tasks: dict[str, TaskSettings],
    trial: TrialSettings,
    benchmark: Benchmark,
    model: Source,
    scoring: str,
) -> dict[str, TaskRecord]:
    """Check each task. `scoring` is a hash of the benchmark's rows, the template and precision."""
    records = {}
    for name, settings in tasks.items():
        try:
            task = open_task(settings, trial, benchmark)
            task.check(model)
            own = identity(settings, frozenset(TaskSettings.model_fields))
            data = task.data()
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from error
        records[name] = TaskRecord(
            key=digest(name, without_locations(own, "downstream"), data, scoring),
            data=digest(data),
            total=task.units,
            unit=task.unit,
            reduced=task.reductions(),
        )
    return records
