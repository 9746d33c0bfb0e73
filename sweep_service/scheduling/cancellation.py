"""Which trials are still wanted when some cells are cancelled."""

from collections.abc import Collection, Iterable

from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.references import reference_trials
from trainables.store.records import CellRecord, Trial


class WantedTrials:
    """`trial in wanted` is false for a trial that only cancelled cells need.

    Cells share the trials and tasks of Original and Retrain, so one of those is wanted while any
    other cell has it, whichever cell began it.
    """

    def __init__(self, cells: Iterable[CellRecord], cancelled: Collection[str]) -> None:
        self.cancelled = frozenset(cancelled)
        others = [cell for cell in cells if cell.id not in cancelled] if cancelled else []
        self._shared = {ref.trial.id for cell in others for ref in reference_trials(cell)}
        self._shared |= {trial.id for cell in others for trial in task_trials(cell, None)}

    def __contains__(self, trial: Trial) -> bool:
        if trial.role and self.cancelled:
            return trial.id in self._shared
        return trial.cell not in self.cancelled
