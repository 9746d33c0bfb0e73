"""The results that cells had before their plug-ins were edited."""

from sweep_service.reporting.analysis.results import CellResult
from sweep_service.scheduling.robustness.scores import StoredAttacks
from trainables.store.folder import RunFolder
from trainables.store.redaction.urls import scrub


def earlier_results(folder: RunFolder) -> list[CellResult]:
    """Each earlier version's winner, chosen among that version's own trials."""
    kept = (cell for cell in folder.manifest.earlier_versions if cell.id in folder.cells)
    cells = sorted(kept, key=lambda cell: (cell.id, cell.version))
    histories = (
        [*folder.earlier_histories().values(), *folder.histories().values()] if cells else []
    )
    results, attacks = [], StoredAttacks(folder, {run.trial.id: run for run in histories})
    for cell in cells:
        original = cell.references["original"].scored_by
        own = [
            run
            for run in histories
            if run.trial.id == original
            or (
                run.trial.runs_method
                and (run.trial.cell, run.trial.version) == (cell.id, cell.version)
            )
        ]
        shown = cell.model_copy(update={"axes": scrub(cell.axes)})
        results.append(CellResult(shown, own, attacks))
    return results
