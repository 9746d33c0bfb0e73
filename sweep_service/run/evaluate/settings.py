"""The settings of `sweep evaluate`: the user's, with an export's as the defaults."""

import json
from collections.abc import Sequence
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import apply_overrides
from search_spaces.schema.documents import dotted_items, is_within, validate, with_values
from search_spaces.schema.settings import match_spelling
from search_spaces.schema.sweep import CellSettings
from search_spaces.schema.tasks.registry import reads_benchmark, tasks_named
from sweep_service.run.export.model_card import read_record_from_card
from sweep_service.run.export.redaction import is_public
from sweep_service.run.export.template import inherit_template
from trainables.modeling.loading.export_record import ExportRecord, read_export_record

_SHARED_KEYS = ("benchmark", "model.template", "model.retrain", "train.device", "train.precision")
_TASK_KEYS = (*_SHARED_KEYS, "train.micro_batch_size", "train.gradient_checkpointing")
_NAME = "benchmark.name"
_DEFAULT = CellSettings.model_fields["benchmark"].default.name


def evaluation_settings(
    model: str, overrides: Sequence[str], benchmark: str | None, task: str | None
) -> CellSettings:
    """The settings for scoring `model`, which they hold as `model.original`."""
    options: dict[str, Any] = {"benchmark": benchmark} if benchmark else {}
    if task:
        options["downstream"] = {task: {}}
    document = apply_overrides(options, [*overrides, f"model.original={json.dumps(model)}"])
    sections = {k: v for k, v in document.items() if k not in ("cells", "per_cell")}
    explicit = dict(dotted_items(sections))
    model_path = explicit["model.original"]
    defaults: dict[str, Any] = {_NAME: _DEFAULT}
    if record := read_export_record(model_path) or read_record_from_card(model_path):
        reads_rows = not task or reads_benchmark(task)
        defaults |= {"train.precision": record.precision}
        defaults |= _exported_benchmark(model, record, explicit, reads_rows)
    settings = validate(CellSettings, with_values(with_values({}, defaults), explicit))
    members = tasks_named(task) if task else []
    if task and not settings.tasks.keys() & set(members):
        raise BadInput(f"downstream.{task} is switched off, so there is nothing to run")
    sections_of_tasks = (f"downstream.{name}" for name in dict.fromkeys([task, *members]))
    allowed = (*sections_of_tasks, *_TASK_KEYS) if task else _SHARED_KEYS
    for key in (word.partition("=")[0] for word in overrides):
        if not any(is_within(key, section) for section in allowed):
            advice = "; choose a task with --task" if is_within(key, "downstream") else ""
            raise BadInput(
                f"{key} has no effect on scoring; evaluate takes {', '.join(allowed)}{advice}"
            )
    return inherit_template(settings, record.template) if record else settings


def _exported_benchmark(
    model: str, record: ExportRecord, explicit: dict[str, Any], reads_rows: bool
) -> dict[str, Any]:
    """The export's benchmark settings, unless the user has chosen another benchmark.

    An export may be anybody's, so no plug-in, file or server is ever taken from it.
    """
    name = str(record.benchmark.get(_NAME, _DEFAULT))
    inherited = {
        key: value
        for key, value in record.benchmark.items()
        if is_within(key, "benchmark")
        and all(is_public(*leaf) for leaf in dotted_items({key: value}))
    }
    inherited = {} if ":" in name or "benchmark" in inherited else inherited
    if _NAME in explicit:
        return inherited if match_spelling(explicit[_NAME], [name]) == name else {}
    missing = [key for key in record.withheld if not any(is_within(k, key) for k in explicit)]
    if not missing and ":" not in name:
        return inherited
    if not reads_rows:
        return {}
    words = [f"--benchmark {name}"] * (":" in name) + [f"{key}=…" for key in missing]
    raise BadInput(
        f"{model} was scored on {name}, with files or code that an export does not carry; "
        f"add {' '.join(words)}, or choose a benchmark with --benchmark"
    )
