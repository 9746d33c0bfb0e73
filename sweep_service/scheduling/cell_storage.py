"""What a running cell keeps on disk: weights, checkpoints and summaries."""

from collections.abc import Iterator
from dataclasses import replace

from sweep_service.scheduling.paused import PausedTrials
from sweep_service.scheduling.retention import possible_winners
from sweep_service.scheduling.search.cell_search import CellSearch
from trainables.store.folder import RunFolder
from trainables.store.records import History
from trainables.store.summaries import SummaryWriter


class CellStorage:
    """Removes a cell's files as soon as they cannot be needed. `SweepState` tells it of changes."""

    def __init__(self, folder: RunFolder, search: CellSearch, summaries: SummaryWriter) -> None:
        self._folder, self._search, self._summaries = folder, search, summaries
        cell = search.cell
        self._metrics = {cell.metric, *cell.floors, *cell.headline}
        self._paused = PausedTrials(cell.settings.search.max_paused)
        self._with_weights: set[str] = set()

    def take_stock(self) -> None:
        """Find what an earlier driver left."""
        for name, run in self._search.ranking.runs.items():
            if run.outcome:
                self._note_ending(run)
                if run.outcome.saves_checkpoint and self._folder.trial(name).checkpoint():
                    self._drop_checkpoints(self._paused.add(name, run.done))

    def make_room_to_pause(self, history: History) -> bool:
        """Whether a trial that is being pruned is to save a checkpoint."""
        saves = self._paused.has_room_for(history.done) and self._search.may_go_on(history)
        if saves:
            self._drop_checkpoints(self._paused.add(history.trial.id, history.done))
        return saves

    def resume(self, history: History) -> None:
        """A pruned trial is about to go on."""
        self._summaries.forget(history.trial.id)
        self._paused.done.pop(history.trial.id, None)

    def release(self, history: History) -> None:
        """A trial has completed, diverged or been pruned, and its ranks have stopped."""
        trial_folder = self._folder.trial(history.trial.id)
        if history.trial.id not in self._paused.done:
            trial_folder.drop_checkpoints()
            if history.state != "completed" and history.steps:
                trial_folder.drop_weights()
        if history.trial.runs_method:
            self._note_ending(history)

    def drop_what_cannot_win(self) -> Iterator[History]:
        """Yield the new history of each trial that loses its weights."""
        if self._paused.done and self._search.is_finished:
            self._drop_checkpoints(list(self._paused.done))
            self._paused.done.clear()
        kept = possible_winners(self._search) if self._with_weights else set()
        for name in sorted(self._with_weights - kept):
            self._with_weights.remove(name)
            self._summaries.forget(name)
            self._folder.trial(name).drop_final_weights()
            history = replace(self._search.ranking.runs[name], weights_dropped=True)
            self._note_ending(history)
            yield history

    def _note_ending(self, history: History) -> None:
        if history.state == "completed" and not history.weights_dropped:
            self._with_weights.add(history.trial.id)
        self._summaries.add(history, self._metrics)

    def _drop_checkpoints(self, names: list[str]) -> None:
        for trial_folder in map(self._folder.trial, names):
            trial_folder.drop_checkpoints()
            trial_folder.drop_weights()
