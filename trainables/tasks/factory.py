"""From a task's settings to the task, and to the key of its results."""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

from pydantic_core import PydanticSerializationError

from search_spaces.errors import BadInput
from search_spaces.schema.documents import validate
from search_spaces.schema.find_paths import portable_key_fields
from search_spaces.schema.identity import unkeyed_fields
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.base import PlugInTask, TaskSettings
from search_spaces.schema.train import Hardware
from trainables.benchmarks.requests.sequence import at_once
from trainables.interfaces import Benchmark
from trainables.modeling.checks.models import check_model
from trainables.plugins.hashes import CodeHashes
from trainables.plugins.imports import (
    check_arguments,
    data_file_hashes,
    load_implementation,
)
from trainables.store.hashing import digest
from trainables.store.records import ModelSource, Role, TaskRecord
from trainables.task import CannotRun, Task, TaskContext

_ONE_PROCESS = {"workers": 1, "engine": "torch", "zero_stage": 0, "offload": False}
_HOW_TO_GIVE = {"original": "add --original MODEL", "retrain": "set model.retrain"}


def build_task(settings: TaskSettings, trial: TrialSettings, benchmark: Benchmark) -> Task:
    # No more rows at once than one of the trial's own ranks took.
    train = trial.train.model_copy(
        update=_ONE_PROCESS | {"micro_batch_size": trial.train.micro_rows}
    )
    hardware = Hardware(**train.model_dump(include=set(Hardware.model_fields)))
    winner = None if settings.on_references else trial.model_copy(update={"train": train})
    model, benchmark = trial.model, at_once(benchmark)
    context = TaskContext(benchmark, model.template, hardware, winner, trial.benchmark, model.base)
    return _task_class(settings)(context, **settings.arguments)


def task_records(
    tasks: dict[str, TaskSettings],
    trial: TrialSettings,
    benchmark: Benchmark,
    model: ModelSource,
    scoring: str,
    benchmark_hash: str,
    code_hashes: CodeHashes | None = None,
    references: Mapping[Role, str] = MappingProxyType({}),
    left_out: dict[str, str] | None = None,
    built: dict[str, Task] | None = None,
) -> dict[str, TaskRecord]:
    """Check each task, and record its key and all that a report needs to know of it.

    `scoring` is a hash of what decides the benchmark's scores, such as the template and precision.
    `benchmark_hash` also covers the training rows. It goes into a plug-in's key, since nothing
    says whether the plug-in reads them. `references` holds the digest of each reference model that
    can be loaded. An optional task that cannot run gets no record; `left_out` gains the reason.
    `built` gains each task that has a record, with the rows that it has loaded.
    """
    records = {}
    for name, settings in tasks.items():
        try:
            task = build_task(settings, trial, benchmark)
            task.check(model)
            identity = portable_key_fields(
                settings, unkeyed_fields(settings).union(TaskSettings.model_fields)
            )
            if loaded := _loaded_references(task, references):
                identity = identity | {"reference models": loaded}
            data = data_hash(task, settings)
            if isinstance(settings, PlugInTask):
                if rows := task.test_examples():
                    check_model(model, trial.model.template, benchmark, rows)
                known = {"arguments": identity | data_file_hashes(settings), "rows": benchmark_hash}
                with_code = partial(_plugin_key, name, known, task.test_data(), scoring)
                key = (code_hashes or CodeHashes()).task_key(settings, with_code)
            else:
                key = digest(name, identity, task.test_data(), scoring)
            records[name] = _record(task, key, data, tuple(loaded))
            if built is not None:
                built[name] = task
        except (BadInput, OSError) as error:
            if not (isinstance(error, CannotRun) and settings.may_be_left_out) or left_out is None:
                raise BadInput(f"{name}: {error}") from error
            left_out[name] = str(error)
    return records


def _loaded_references(task: Task, digests: Mapping[Role, str]) -> dict[Role, str]:
    roles = (*task.references, *task.optional_references)
    if not set(roles) <= _HOW_TO_GIVE.keys():
        raise BadInput('its references must be a tuple of "original", "retrain" or both')
    for role in task.references:
        if role not in digests:
            raise CannotRun(f"it needs the weights of {role.title()}; {_HOW_TO_GIVE[role]}")
    return {role: digests[role] for role in sorted(roles) if role in digests}


def _plugin_key(
    name: str, identity: dict[str, Any], rows: Any, scoring: str, code: dict[str, str]
) -> str:
    return digest(name, identity | {"code": code}, rows, scoring)


def data_hash(task: Task, settings: TaskSettings) -> str:
    """A hash of what the task reads, by which a trial finds that it has changed since the start."""
    files = data_file_hashes(settings) if isinstance(settings, PlugInTask) else {}
    try:
        return digest(task.test_data(), *files.values())
    except PydanticSerializationError as error:
        raise BadInput(f"test_data must return JSON-like values: {error}") from None


def _task_class(settings: TaskSettings) -> type[Task]:
    if not isinstance(settings, PlugInTask):
        return pkgutil.resolve_name(settings.implementation)
    task_class = load_implementation(settings)
    is_task = isinstance(task_class, type) and issubclass(task_class, Task)
    if not is_task or inspect.isabstract(task_class):
        raise BadInput(f"{settings.name} must subclass trainables.task.Task and define `run`")
    check_arguments(settings, "context")
    return task_class


def _record(task: Task, key: str, data: str, references: tuple[Role, ...]) -> TaskRecord:
    if not isinstance(task.units, int) or task.units < 1:
        raise BadInput(f"`units` must be a whole number of at least 1, not {task.units!r}")
    declared = {"unit": task.unit, "views": task.views, "warnings": task.warnings}
    fields = {"key": key, "data": data, "total": task.units, "reduced": task.reductions()}
    meanings = {"definitions": task.definitions, "attacks": task.attacks}
    return validate(TaskRecord, fields | declared | meanings | {"references": references})
