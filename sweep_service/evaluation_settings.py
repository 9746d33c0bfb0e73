"""The settings of `sweep evaluate`: the user's, and for the rest an export's own."""

import json
from collections.abc import Sequence
from typing import Any

from search_spaces.documents import assigned, leaves, validated, within
from search_spaces.downstream import Downstream
from search_spaces.errors import BadInput
from search_spaces.loading import overridden
from search_spaces.settings import respelled
from search_spaces.sweep import CellSettings
from sweep_service.inheritance import with_template
from sweep_service.model_card import record_in_card
from sweep_service.publishing import is_public
from trainables.modeling.export_record import ExportRecord, export_record

_SHARED_KEYS = ("benchmark", "model.template", "train.device", "train.precision")
_TASK_KEYS = (*_SHARED_KEYS, "train.micro_batch_size", "train.gradient_checkpointing")
_NAME = "benchmark.name"


def evaluation_settings(
    model: str, overrides: Sequence[str], benchmark: str | None, task: str | None
) -> CellSettings:
    """`model.original` is the model to score."""
    given: dict[str, Any] = {"benchmark": benchmark} if benchmark else {}
    if task:
        given["downstream"] = {task: {}}
    document = overridden(given, [*overrides, f"model.original={json.dumps(model)}"])
    own = dict(leaves({k: v for k, v in document.items() if k not in ("cells", "per_cell")}))
    located = own["model.original"]
    defaults: dict[str, Any] = {_NAME: "tofu"}
    if record := export_record(located) or record_in_card(located):
        reads_rows = task not in Downstream.model_fields.keys() - {"relearning"}
        defaults |= {"train.precision": record.precision}
        defaults |= _exported_benchmark(model, record, own, reads_rows)
    settings = validated(CellSettings, assigned(assigned({}, defaults), own))
    if task and task not in settings.tasks:
        raise BadInput(f"downstream.{task} is switched off, so there is nothing to run")
    allowed = (f"downstream.{task}", *_TASK_KEYS) if task else (*_SHARED_KEYS, "model.retrain")
    for key in (word.partition("=")[0] for word in overrides):
        if not any(within(key, section) for section in allowed):
            advice = "; choose a task with --task" if within(key, "downstream") else ""
            raise BadInput(
                f"{key} has no effect on scoring; evaluate takes {', '.join(allowed)}{advice}"
            )
    return with_template(settings, record.template) if record else settings


def _exported_benchmark(
    model: str, record: ExportRecord, own: dict[str, Any], reads_rows: bool
) -> dict[str, Any]:
    """The export's benchmark settings, unless the user has chosen another benchmark.

    An export may be anybody's, so no plug-in, file or server is ever taken from it.
    """
    name = str(record.benchmark.get(_NAME, "tofu"))
    taken = {
        key: value
        for key, value in record.benchmark.items()
        if within(key, "benchmark") and all(is_public(*leaf) for leaf in leaves({key: value}))
    }
    taken = {} if ":" in name or "benchmark" in taken else taken
    if _NAME in own:
        return taken if respelled(own[_NAME], [name]) == name else {}
    lacking = [key for key in record.withheld if not any(within(each, key) for each in own)]
    if not lacking and ":" not in name:
        return taken
    if not reads_rows:
        return {}
    words = [f"--benchmark {name}"] * (":" in name) + [f"{key}=…" for key in lacking]
    raise BadInput(
        f"{model} was scored on {name}, with files or code that an export does not carry; "
        f"add {' '.join(words)}, or choose a benchmark with --benchmark"
    )
