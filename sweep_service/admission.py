"""Whether a sweep may use an output folder, and what it first writes there."""

import sys
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import yaml

from search_spaces.cells import Cell, Sweep
from search_spaces.documents import leaves, within
from search_spaces.errors import BadInput
from search_spaces.train import Hardware
from sweep_service.tracking.address import without_password
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, Manifest

_OURS = ("sweep.yaml", "trials", "cache", "report", "mlflow.db", "lease.json", "scores.json")
_PACKAGES = (
    "sweep-service",
    "torch",
    "transformers",
    "peft",
    "deepspeed",
    "ray",
    "optuna",
    "mlflow",
)

# These may differ when a sweep is run again. Models and data are compared by content instead.
_FREE = (
    *(f"train.{key}" for key in Hardware.model_fields.keys() - {"precision"}),
    *("search.max_concurrent", "benchmark.data", "model.base", "model.original", "model.retrain"),
)


def check_settings(folder: RunFolder, sweep: Sweep) -> None:
    """Refuse a folder that holds anything but this same sweep."""
    where = folder.files.url
    folder.files.check_writable()
    if not folder.holds_a_sweep:
        for name in _OURS:
            if folder.files.exists(name):
                raise BadInput(f"{where} already has a {name} of its own; choose another --out")
        return
    stored = folder.manifest
    _refuse_changes(folder, {"name": stored.name}, {"name": sweep.outline.name})
    titles = ({"cells": sorted(c.title for c in cells)} for cells in (stored.cells, sweep.cells))
    _refuse_changes(folder, *titles)
    _refuse_changes(
        folder, {"cells": sorted(folder.cells)}, {"cells": sorted(c.id for c in sweep.cells)}
    )
    for cell in sweep.cells:
        _refuse_changes(folder, _binding(folder.cells[cell.id]), _binding(cell))


def admit(folder: RunFolder, sweep: Sweep, cells: Sequence[CellRecord]) -> None:
    """Start the folder, or check that its models and rows are still the ones it began with."""
    uri = sweep.outline.tracking.uri
    tracking = sweep.outline.tracking.model_copy(update={"uri": uri and without_password(uri)})
    origin = {"id": uuid.uuid4().hex, "name": sweep.outline.name, "versions": _versions()}
    if folder.holds_a_sweep:
        # A plug-in that has only ever crashed may be mended.
        trained = {
            each.trial.cell
            for each in folder.histories().values()
            if each.steps and not each.trial.role
        }
        for cell in cells:
            contents = (
                _contents(each, cell.id in trained) for each in (folder.cells[cell.id], cell)
            )
            _refuse_changes(folder, *contents)
        origin = folder.manifest.model_dump(include={*origin, "created"})
    document = sweep.document | {"tracking": tracking.model_dump()}
    folder.describe(
        Manifest.model_validate(origin | {"tracking": tracking, "cells": cells}),
        yaml.safe_dump(document, sort_keys=False, allow_unicode=True),
    )


def changed_versions(folder: RunFolder) -> list[str]:
    """Packages that are not at the version which the sweep began with."""
    then, now = folder.manifest.versions, _versions()
    return [
        f"{name} {then[name]} → {now[name]}"
        for name in then
        if then[name] != now.get(name, then[name])
    ]


def _binding(cell: Cell) -> dict[str, Any]:
    settings = leaves(cell.settings.model_dump(mode="json"))
    return {key: value for key, value in settings if not any(within(key, free) for free in _FREE)}


def _contents(cell: CellRecord, with_code: bool) -> dict[str, Any]:
    return {
        **{f"the hash of {name}'s code": value for name, value in cell.code.items() if with_code},
        **{f"the hash of benchmark.data ({name})": value for name, value in cell.data.items()},
        **{
            f"the hash of model.{role}": each.model.digest for role, each in cell.references.items()
        },
        "the hash of model and precision": cell.references["original"].scored_by,
    }


def _refuse_changes(folder: RunFolder, stored: dict[str, Any], given: dict[str, Any]) -> None:
    for key in stored | given:
        if stored.get(key) != given.get(key):
            raise BadInput(
                f"{folder.files.url} holds another sweep: there {key} is {stored.get(key)}, "
                f"here it is {given.get(key)}. Choose another --out"
            )


def _versions() -> dict[str, str]:
    return {"python": sys.version.split()[0], **{name: version(name) for name in _PACKAGES}}
