"""Whether a sweep may use an output folder, and what it first writes there."""

import json
import uuid
from collections.abc import Callable, Sequence

from search_spaces.cells import Sweep
from search_spaces.errors import BadInput
from search_spaces.yaml_text import to_yaml
from sweep_service.cluster.machine import package_versions
from sweep_service.continuation import check_contents, continued
from trainables.interfaces import Benchmark
from trainables.store.folder import CARRIED, SWEEP_FILE, RunFolder
from trainables.store.lease import LEASES
from trainables.store.records import SCORING_VERSION, CellRecord, Manifest
from trainables.store.secrets import without_password

_OURS = (SWEEP_FILE, CARRIED, "trials", "cells", "cache", "report", "mlflow.db", "scores.json")


def checked_against(folder: RunFolder, sweep: Sweep) -> Sweep:
    """The sweep as this folder would run it. Refuses a folder that holds anything else."""
    files = folder.files
    files.check_writable()
    if folder.holds_a_sweep:
        return continued(folder, sweep)
    # A lease without a manifest was left by a driver that died while it wrote its first files.
    for name in () if files.names(LEASES) else _OURS:
        if files.exists(name):
            raise BadInput(f"{files.url} already has a {name} of its own; choose another --out")
    return sweep


def admit(
    folder: RunFolder,
    sweep: Sweep,
    cells: list[CellRecord],
    plugin_folders: Sequence[str] = (),
    carried: bytes | None = None,
    *,
    key_version: int = SCORING_VERSION,
) -> None:
    """Start the folder, or bring its description up to date if the stored results still hold.

    A folder whose results were set aside, for another `key_version`, starts as a new one.
    """
    uri = sweep.outline.tracking.uri
    tracking = sweep.outline.tracking.model_copy(update={"uri": uri and without_password(uri)})
    origin = {"id": uuid.uuid4().hex, "name": sweep.outline.name, "versions": package_versions()}
    if folder.holds_a_sweep and folder.manifest.key_version == key_version:
        check_contents(folder, cells)
        origin = folder.manifest.model_dump(include={*origin, "created"})
    elif folder.holds_a_sweep and folder.files.names("trials"):
        raise BadInput(f"another driver changed {folder.files.url} just now; run this again")
    now = {"tracking": tracking, "cells": cells, "plugin_folders": plugin_folders}
    now |= {"scoring_version": SCORING_VERSION, "key_version": key_version}
    now |= {"report": sweep.outline.report}
    sweep_file = to_yaml(sweep.document | {"tracking": tracking.model_dump()})
    try:
        if carried:
            folder.files.write(CARRIED, carried)
        folder.describe(Manifest.model_validate(origin | now), sweep_file)
    finally:
        for name in () if folder.holds_a_sweep else (CARRIED, SWEEP_FILE):
            folder.files.remove(name)
    if not carried:
        folder.files.remove(CARRIED)


def store_manifests(folder: RunFolder, benchmark_of: Callable[[CellRecord], Benchmark]) -> None:
    """What each cell's benchmark has to say of the rows that it chose."""
    for cell in folder.manifest.cells:
        for name, content in benchmark_of(cell).manifests().items():
            folder.files.write(f"cells/{cell.id}/{name}", json.dumps(content, indent=1))
