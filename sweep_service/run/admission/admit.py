"""Taking a run folder for a sweep, and writing the sweep's description into it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.loading.yaml_text import to_yaml
from sweep_service.cluster.machine import package_versions
from sweep_service.run.admission.backfill import backfill_resamplings
from sweep_service.run.admission.checks import check_cells, check_folder, check_new_folder
from sweep_service.run.admission.continuation import check_same_contents, prepare_new_search
from sweep_service.run.admission.dropping import adopt_references, choose_cells
from sweep_service.run.admission.plugins import check_plugins
from sweep_service.run.admission.scoring_upgrade import archive_old_results
from sweep_service.run.admission.versions import choose_versions, hand_over_references
from sweep_service.run.frozen_inputs import check_unedited
from sweep_service.run.request import SweepRequest
from sweep_service.tracking.store import set_aside_if_damaged
from trainables.runtime.inputs.copies import ModuleCopy
from trainables.store.folder import RunFolder
from trainables.store.layout import BUNDLE, SWEEP_FILE
from trainables.store.lease import HeldLease, hold_lease
from trainables.store.records import CellRecord, Manifest
from trainables.store.redaction.urls import strip_credentials
from trainables.store.summaries import clear_summaries


class Admission:
    """Lets a request into its run folder, in two steps.

    The constructor checks the folder, which is quick and so comes before Ray starts. `take_folder`
    makes the slow checks, and only then writes: a refused sweep leaves the folder as it was.
    """

    def __init__(self, request: SweepRequest) -> None:
        self._checked_manifest = _manifest_json(request.folder)
        self._notices = []
        if request.folder.has_sweep:
            self._notices = choose_cells(request.folder, request.sweep, request.drop_cells)
        self.sweep = check_folder(request.folder, request.sweep)
        self._request = replace(request, sweep=self.sweep)

    @contextmanager
    def take_folder(
        self, has_gpu: bool, plugin_modules: dict[str, ModuleCopy], dry_run: bool = False
    ) -> Iterator[tuple[HeldLease, list[str]]]:
        """Hold the folder's lease, with the folder ready for trials. Yields it and the warnings."""
        folder = self._request.folder
        checked = check_cells(folder, self.sweep, has_gpu)
        if dry_run:
            embedded = not self._request.address
            checked.warnings.extend(check_plugins(folder, self.sweep, checked, has_gpu, embedded))
        check_unedited(plugin_modules)
        with hold_lease(folder.files) as lease:
            # The checks ran without the lease, on the manifest as `folder` first read it.
            if _manifest_json(RunFolder(url := folder.files.url)) != self._checked_manifest:
                raise BadInput(f"another driver changed {url} just now; run this again")
            if not folder.has_sweep:
                check_new_folder(folder)
            if checked.starts_again:
                archive_old_results(folder)
            notices = write_manifest(self._request, checked.cells, checked.key_version)
            adopt_references(folder)
            hand_over_references(folder)
            for cell in folder.manifest.cells:
                for name, content in checked.benchmark(cell).manifests().items():
                    folder.files.write(
                        f"cells/{cell.versioned_id}/{name}", json.dumps(content, indent=1)
                    )
            backfill_resamplings(folder, checked.benchmark)
            yield lease, checked.warnings + self._notices + notices


def write_manifest(request: SweepRequest, cells: list[CellRecord], key_version: int) -> list[str]:
    """Write the manifest, the sweep file and the bundle, or bring them up to date.

    A folder whose results were archived, and so has another `key_version`, starts as a new one.
    Return what to tell the user of edits to the plug-ins.
    """
    folder, settings, bundle_zip = request.folder, request.sweep.settings, request.bundle_zip
    uri = settings.tracking.uri
    tracking = settings.tracking.model_copy(update={"uri": uri and strip_credentials(uri)})
    origin: dict[str, Any] = {
        "id": uuid.uuid4().hex,
        "name": settings.name,
        "versions": package_versions(),
    }
    notices: list[str] = []
    earlier: tuple[CellRecord, ...] = ()
    if folder.has_sweep and folder.manifest.key_version == key_version:
        versions = choose_versions(folder, cells, request.rerun_changed)
        cells, continued, notices = versions.cells, versions.continued, versions.notices
        earlier = continued.manifest.earlier_versions
        check_same_contents(continued, cells)
        clear_summaries(folder.files)
        folder.repair()
        if continued is not folder:
            continued.repair()
        cells = prepare_new_search(continued, cells)
        set_aside_if_damaged(folder)
        origin = folder.manifest.model_dump(include={*origin, "created"})
        origin |= {"dropped_cells": folder.manifest.dropped_cells}
    current = {"tracking": tracking, "cells": cells, "plugin_folders": request.plugin_folders}
    current |= {"key_version": key_version, "report": settings.report, "carries": bool(bundle_zip)}
    current |= {"project": request.project and str(request.project)}
    current |= {"earlier_versions": earlier}
    sweep_file = to_yaml(request.sweep.document | {"tracking": tracking.model_dump()})
    had_bundle = folder.has_sweep and folder.manifest.carries is not False
    try:
        if bundle_zip:
            folder.files.write(BUNDLE, bundle_zip)
        folder.write_manifest(Manifest.model_validate(origin | current), sweep_file)
    finally:
        for name in () if folder.has_sweep else (BUNDLE, SWEEP_FILE):
            folder.files.remove(name)
    if had_bundle and not bundle_zip:
        folder.files.remove(BUNDLE)
    return notices


def _manifest_json(folder: RunFolder) -> str | None:
    return folder.manifest.model_dump_json() if folder.has_sweep else None
