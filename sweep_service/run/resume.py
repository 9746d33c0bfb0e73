"""The request of `sweep resume`, from the run folder's `sweep.yaml`, which a user may edit."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.loading.cells import declared_paths
from search_spaces.loading.expansion import expand
from search_spaces.loading.plugin_source import path_reader
from search_spaces.loading.sweep_file import apply_overrides, parse_document
from search_spaces.schema.documents import Document
from sweep_service.cluster import bundle
from sweep_service.run.admission.continuation import AnotherSweep, match_stored_cells
from sweep_service.run.cache.places import stored_project
from sweep_service.run.export.template import inherit_export_templates
from sweep_service.run.request import SweepRequest, find_plugin_folders
from trainables.store.corruption import MISSING, CorruptFile, corrupt_file
from trainables.store.folder import RunFolder
from trainables.store.layout import SWEEP_FILE


def resume_request(out: str, overrides: Sequence[str], address: str | None) -> SweepRequest:
    folder = RunFolder(out)
    document, manifest = read_stored_sweep(folder), folder.manifest
    declared = path_reader(manifest.plugin_folders, declared_paths(manifest.cells))
    sweep = expand(apply_overrides(document, overrides, declared), declared)
    bundle_zip = folder.read_bundle()
    plugin_folders = () if bundle_zip else find_plugin_folders(sweep, manifest.plugin_folders)
    carried = {plugin.name for cell in manifest.cells for plugin in cell.settings.plugins}
    if bundle_zip and (added := [p for p in sweep.plugins if p.name not in carried]):
        sweep, bundle_zip = bundle.extend(bundle_zip, sweep, added, [str(Path.cwd())])
    project = stored_project(manifest)
    return SweepRequest(sweep, folder, address, plugin_folders, bundle_zip, project=project)


def read_stored_sweep(folder: RunFolder) -> Document:
    """The folder's `sweep.yaml`, or the manifest's copy if the file is missing.

    A user's edit is accepted if an override could have made it.
    """
    files, written = folder.files, folder.manifest.sweep_file
    content = files.read(SWEEP_FILE) if files.exists(SWEEP_FILE) else None
    if written and (content is None or content.strip() == written.encode().strip()):
        return _parse(written.encode())
    if content is None:
        raise _corrupt_sweep_file(folder, MISSING)
    # A truncated file can still be a valid sweep. Formats 1 and 2 end in tracking.experiment.
    looks_whole = content.endswith(b"\n") and b"experiment" in content
    if written.encode().startswith(content) if written else not looks_whole:
        raise _corrupt_sweep_file(folder, "is cut short")
    try:
        document = _parse(content)
        match_stored_cells(folder, inherit_export_templates(expand(document), folder))
    except BadInput as error:
        cause = error.problem if isinstance(error, AnotherSweep) else error
        problem = f"is damaged, or edited beyond what may change ({cause})"
        raise _corrupt_sweep_file(folder, problem) from None
    return document


def _parse(content: bytes) -> Document:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, SWEEP_FILE)).write_bytes(content)
        try:
            return parse_document(path)
        except BadInput as error:
            raise BadInput(str(error).replace(str(path), "it")) from None


def _corrupt_sweep_file(folder: RunFolder, problem: str) -> CorruptFile:
    remedy = "run your own sweep file again, with the same --out"
    if folder.manifest.sweep_file:
        remedy = "delete it, and `sweep resume` writes it again as it was"
    return corrupt_file(folder.files, SWEEP_FILE, problem, remedy)
