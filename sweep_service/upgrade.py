"""Continuing a folder that an earlier version of the scoring filled.

If no fix since changes its results, it keeps them and their keys. Otherwise they move to a
subfolder, where they still open, and the sweep starts again: the losers' weights are gone, and
which trials were pruned followed from the old scores.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from search_spaces.cells import Cell, Sweep
from search_spaces.data_paths import data_paths
from search_spaces.documents import assigned
from search_spaces.errors import BadInput
from search_spaces.yaml_text import from_yaml, to_yaml
from sweep_service.reporting.results import Results
from sweep_service.tracking.copies import renew_copies
from sweep_service.tracking.database import DATABASE
from trainables.store.checksums import write_record
from trainables.store.folder import RunFolder
from trainables.store.layout import CACHE, CARRIED, MANIFEST, SWEEP_FILE, TRIAL_INDEX, TRIALS
from trainables.store.records import SCORING_VERSION, CellRecord, History

if TYPE_CHECKING:
    from trainables.preflight import Preflight

_RESULTS = (TRIALS, TRIAL_INDEX, CACHE, "cells", "report", "artifacts", DATABASE)


@dataclass(frozen=True)
class CheckedSweep:
    cells: list[CellRecord]
    preflight: "Preflight"
    changes: tuple[str, ...] = ()
    """Why the folder's stored results must make way, if they must."""


def check_cells(folder: RunFolder, sweep: Sweep, has_gpu: bool) -> CheckedSweep:
    """Examine every cell, under the keys that it will have in this folder. Writes nothing."""
    from trainables.preflight import Preflight  # Imports torch.

    if not folder.holds_a_sweep:
        preflight = Preflight(has_gpu)
        return CheckedSweep(list(map(preflight.examine, sweep.cells)), preflight)
    preflight = Preflight(has_gpu, folder.manifest.cells, folder.manifest.key_version)
    cells = list(map(preflight.examine, sweep.cells))
    is_current = folder.manifest.scoring_version == SCORING_VERSION
    if is_current or not (changes := _changes(folder, cells, preflight)):
        return CheckedSweep(cells, preflight)
    preflight.key_version = SCORING_VERSION
    return CheckedSweep(list(map(preflight.examine, sweep.cells)), preflight, changes)


def upgrade_notice(folder: RunFolder, changes: tuple[str, ...]) -> str:
    return (
        f"fixes to the scoring change this sweep's results ({'; '.join(changes)}), so it starts "
        f"again; the earlier results are kept in {folder.files.full(_archive(folder))}"
    )


def set_aside(folder: RunFolder) -> None:
    """Make a run folder of the stored results. It is finished by repeating it.

    The description is copied, since the folder must hold a sweep until it has its new one.
    """
    files, place = folder.files, _archive(folder)
    archive = RunFolder(files.full(place))
    if not archive.holds_a_sweep:
        for name in filter(files.exists, (SWEEP_FILE, CARRIED)):
            archive.files.write(name, _without_secrets(folder, name))
        replaced = folder.manifest.model_copy(update={"replaced": True})
        write_record(archive.files, MANIFEST, replaced, 1)
    for name in _RESULTS:
        files.move(name, f"{place}/{name}")
    _renew_report(archive)


def _renew_report(folder: RunFolder) -> None:
    """An earlier release's quotes private rows, and does not say that it is outdated."""
    from sweep_service.reporting.report import write_report  # Imports matplotlib.

    with suppress(BadInput):  # `sweep report` says what is in its way.
        write_report(folder, Results(folder))
        renew_copies(folder)


def _without_secrets(folder: RunFolder, name: str) -> bytes | str:
    """An earlier release left some credentials in `tracking.uri`."""
    content, uri = folder.files.read(name), folder.manifest.tracking.uri  # Read without them.
    if name == CARRIED or not uri:
        return content
    return to_yaml(assigned(from_yaml(content.decode()), {"tracking.uri": uri}))


def _archive(folder: RunFolder) -> str:
    return f"scoring-{folder.manifest.scoring_version}"


def _changes(folder: RunFolder, cells: list[CellRecord], preflight: "Preflight") -> tuple[str, ...]:
    from trainables.preflight import existing_weights
    from trainables.rescoring.checks import CHECKS
    from trainables.rescoring.stored import StoredCell

    if folder.files.exists(f"{_archive(folder)}/{MANIFEST}"):
        return ("as an interrupted run had found",)
    histories, found = folder.remaining_histories().values(), []
    for cell in cells:
        if not (stored := folder.cells.get(cell.id)):
            continue
        if stored.data != cell.data and _has_the_same_files(folder, stored, cell):
            found.append("its data files were misread")
        models = dict.fromkeys(existing_weights(each.model) for each in cell.references.values())
        own = tuple(each for each in histories if _belongs(each, stored))
        subject = StoredCell(folder, stored, preflight.benchmark(cell), tuple(models), own)
        found += filter(None, (check(subject) for check in CHECKS))
    return tuple(dict.fromkeys(found))


def _belongs(history: History, cell: CellRecord) -> bool:
    """Cells share their reference models, whose trials name only the first of them."""
    trial = history.trial
    shared = {name for e in cell.references.values() for name in (e.scored_by, e.model.built_by)}
    return trial.cell == cell.id or (trial.subject or trial.id) in shared


def _has_the_same_files(folder: RunFolder, stored: Cell, given: Cell) -> bool:
    """Version 1 hashed rows and not files, so only their dates tell a misreading from an edit."""
    before, paths = data_paths(stored.settings), data_paths(given.settings)
    if not paths or paths != before:
        return False
    # A carried file's path holds the hash of its content.
    own = (each for path in paths if path.is_absolute() for each in (path, *path.rglob("*")))
    return all(each.stat().st_mtime < folder.manifest.created for each in own)
