"""Whether a sweep may use an output folder, and what it first writes there."""

import json
import uuid
from collections.abc import Callable, Sequence

from search_spaces.cells import Sweep
from search_spaces.errors import BadInput
from search_spaces.yaml_text import to_yaml
from sweep_service.cluster.machine import package_versions
from sweep_service.continuation import check_contents, continued
from sweep_service.inheritance import with_exported_templates
from sweep_service.privacy import check_addresses
from sweep_service.tracking.database import set_aside_if_damaged
from trainables.interfaces import Benchmark
from trainables.store.addresses import without_credentials
from trainables.store.folder import RunFolder
from trainables.store.layout import CARRIED, LEASES, SWEEP_FILE, TRIALS
from trainables.store.lease import lease_numbers
from trainables.store.occupied import check_unoccupied
from trainables.store.records import SCORING_VERSION, CellRecord, Manifest


def checked_against(folder: RunFolder, sweep: Sweep) -> Sweep:
    """The sweep as this folder would run it. Refuses a folder that holds anything else."""
    check_addresses(folder, sweep)
    files = folder.files
    files.check_writable()
    sweep = with_exported_templates(sweep, folder)
    if folder.holds_a_sweep:
        return continued(folder, sweep)
    folder.check_manifest_not_lost()
    # A lease without a manifest is that of a driver which was writing its first files.
    leases = lease_numbers(files)
    only_leases = leases and len(leases) == len(files.names(LEASES))
    check_unoccupied(files, (LEASES, SWEEP_FILE, CARRIED) if only_leases else ())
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
    tracking = sweep.outline.tracking.model_copy(update={"uri": uri and without_credentials(uri)})
    origin = {"id": uuid.uuid4().hex, "name": sweep.outline.name, "versions": package_versions()}
    if folder.holds_a_sweep and folder.manifest.key_version == key_version:
        check_contents(folder, cells)
        folder.mend()
        set_aside_if_damaged(folder)
        origin = folder.manifest.model_dump(include={*origin, "created"})
    elif folder.holds_a_sweep and folder.files.sizes(TRIALS):
        raise BadInput(f"another driver changed {folder.files.url} just now; run this again")
    now = {"tracking": tracking, "cells": cells, "plugin_folders": plugin_folders}
    now |= {"scoring_version": SCORING_VERSION, "key_version": key_version}
    now |= {"report": sweep.outline.report, "carries": bool(carried)}
    sweep_file = to_yaml(sweep.document | {"tracking": tracking.model_dump()})
    had_carried = folder.holds_a_sweep and folder.manifest.carries is not False
    try:
        if carried:
            folder.files.write(CARRIED, carried)
        folder.describe(Manifest.model_validate(origin | now), sweep_file)
    finally:
        for name in () if folder.holds_a_sweep else (CARRIED, SWEEP_FILE):
            folder.files.remove(name)
    if had_carried and not carried:
        folder.files.remove(CARRIED)


def store_manifests(folder: RunFolder, benchmark_of: Callable[[CellRecord], Benchmark]) -> None:
    """What each cell's benchmark has to say of the rows that it chose."""
    for cell in folder.manifest.cells:
        for name, content in benchmark_of(cell).manifests().items():
            folder.files.write(f"cells/{cell.id}/{name}", json.dumps(content, indent=1))
