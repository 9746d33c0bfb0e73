"""Continuing a folder whose results come from an earlier version of the scoring.

If no fix since then changes those results, the folder keeps them and their keys. Otherwise they
move to a subfolder, where they still open, and the sweep starts again. Scoring them again would not
do: the losers' weights are gone, and the old scores decided which trials were pruned.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Cell
from search_spaces.loading.yaml_text import from_yaml, to_yaml
from search_spaces.schema.documents import with_values
from sweep_service.reporting.analysis.results import Results
from sweep_service.tracking.report_artifacts import refresh_report_copies
from sweep_service.tracking.store import DATABASE
from trainables.store.checksums import write_record
from trainables.store.folder import RunFolder
from trainables.store.layout import BUNDLE, CACHE, MANIFEST, SWEEP_FILE, TRIAL_INDEX, TRIALS
from trainables.store.records import SCORING_VERSION, CellRecord, History

if TYPE_CHECKING:
    from trainables.runtime.preflight import Preflight

_RESULTS = (TRIALS, TRIAL_INDEX, CACHE, "cells", "report", "artifacts", DATABASE)


def upgrade_notice(folder: RunFolder, changes: tuple[str, ...]) -> str:
    return (
        f"fixes to the scoring change this sweep's results ({'; '.join(changes)}), so it starts "
        f"again; the earlier results are kept in {folder.files.full_path(_archive_name(folder))}"
    )


def archive_old_results(folder: RunFolder) -> None:
    """Move the stored results into a run folder of their own. If interrupted, call it again.

    The manifest is copied and not moved, since the folder must hold a sweep until it has a new one.
    """
    files, place = folder.files, _archive_name(folder)
    archive = RunFolder(files.full_path(place))
    if not archive.has_sweep:
        for name in filter(files.exists, (SWEEP_FILE, BUNDLE)):
            archive.files.write(name, _without_secrets(folder, name))
        replaced = folder.manifest.model_copy(update={"replaced": True})
        write_record(archive.files, MANIFEST, replaced, 1)
    for name in _RESULTS:
        files.move(name, f"{place}/{name}")
    _rewrite_report(archive)


def _rewrite_report(folder: RunFolder) -> None:
    """Replace the old report, which may quote private rows and lacks the warning on its scores."""
    from sweep_service.reporting.report import write_report  # Imports matplotlib.

    with suppress(BadInput):  # `sweep report` says what is in its way.
        write_report(folder, Results(folder))
        refresh_report_copies(folder)


def _without_secrets(folder: RunFolder, name: str) -> bytes | str:
    """A file's content, less the credentials that formats 1 and 2 may hold in `tracking.uri`."""
    content, uri = folder.files.read(name), folder.manifest.tracking.uri  # This one has none.
    if name == BUNDLE or not uri:
        return content
    return to_yaml(with_values(from_yaml(content.decode()), {"tracking.uri": uri}))


def _archive_name(folder: RunFolder) -> str:
    return f"scoring-{folder.manifest.scoring_version}"


def scoring_changes(
    folder: RunFolder, cells: list[CellRecord], preflight: "Preflight"
) -> tuple[str, ...]:
    """How fixes to the scoring change the folder's stored results; empty if they do not."""
    if (version := folder.manifest.scoring_version) == SCORING_VERSION:
        return ()
    from trainables.rescoring.checks import checks_since
    from trainables.rescoring.stored_cell import StoredCell
    from trainables.runtime.preflight import existing_weights

    if folder.files.exists(f"{_archive_name(folder)}/{MANIFEST}"):
        return ("as an interrupted run had found",)
    histories, changes = folder.remaining_histories().values(), []
    for cell in cells:
        if not (stored := folder.cells.get(cell.id)):
            continue
        if version == 1 and stored.data != cell.data and _has_the_same_files(folder, stored, cell):
            changes.append("its data files were misread")
        models = dict.fromkeys(map(existing_weights, cell.reference_models))
        cell_histories = tuple(run for run in histories if _belongs_to(run, stored))
        benchmark = preflight.benchmark(cell, folder.manifest.key_version)
        subject = StoredCell(folder, stored, benchmark, tuple(models), cell_histories)
        changes += filter(None, (check(subject) for check in checks_since(version)))
    return tuple(dict.fromkeys(changes))


def _belongs_to(history: History, cell: CellRecord) -> bool:
    """Whether the trial is the cell's, or of a reference model which it shares with others."""
    trial = history.trial
    shared = {
        name for ref in cell.references.values() for name in (ref.scored_by, ref.model.built_by)
    }
    return trial.cell == cell.id or (trial.subject or trial.id) in shared


def _has_the_same_files(folder: RunFolder, stored: Cell, cell: Cell) -> bool:
    """Whether its data files are unedited. Version 1 did not hash them, so their dates tell."""
    before, paths = stored.data_paths(), cell.data_paths()
    if not paths or paths != before:
        return False
    # A carried file's path holds the hash of its content.
    files = (file for path in paths if path.is_absolute() for file in (path, *path.rglob("*")))
    return all(file.stat().st_mtime < folder.manifest.created for file in files)
