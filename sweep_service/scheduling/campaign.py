"""A sweep's state, rebuilt from its records, and every change to it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from sweep_service.retention import possible_winners
from sweep_service.scheduling.cell_search import CellSearch
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.references import preparations, prerequisites
from sweep_service.scheduling.retries import Retries
from sweep_service.scheduling.standings import Finalist, Standings
from trainables.store.folder import RunFolder
from trainables.store.records import History, Outcome, Step, Trial

Listener = Callable[[History], None]


class Campaign:
    def __init__(self, folder: RunFolder, listeners: Iterable[Listener] = ()) -> None:
        self.folder, self.listeners = folder, list(listeners)
        self._searches = {name: CellSearch(cell) for name, cell in folder.cells.items()}
        self._prerequisites = {name: prerequisites(cell) for name, cell in folder.cells.items()}
        cells = folder.cells.values()
        self._preparations = {each.trial.id: each for cell in cells for each in preparations(cell)}
        self._by_cell: dict[str, dict[str, History]] = {name: {} for name in folder.cells}
        self.histories: dict[str, History] = {}
        self.running: set[str] = set()
        self.again: list[str] = []
        """Trials that wait for another attempt."""
        self._retries = Retries()
        self._attempted: set[str] = set()
        self._dropped: set[str] = set()
        self._tasks: dict[str, list[Trial]] = {}
        """What each cell calls for, until one of its trials changes."""
        for history in folder.histories().values():
            if history.trial.task:
                self._update(history)  # `_next_task` takes it up again if it is still called for.
            elif history.state in ("pending", "running", "paused", "failed"):
                self.again.append(history.trial.id)
                self._update(replace(history, outcome=None, pause=None))
            else:
                self._update(history)

    def start_next(self) -> History | None:
        """Record the start of the attempt that should run next, if any can.

        On the way, a rate that cannot win is recorded as pruned, without an attempt.
        """
        while history := self._next():
            cell = history.trial.cell
            reason = not history.attempts and self._searches[cell].stop_reason(
                history, self._of(cell)
            )
            if not reason:
                return self._start(history)
            self._end(history, Outcome(state="pruned", reason=reason))
        return None

    def report(self, trial_id: str, report: Step | Outcome) -> bool:
        """Take what a running trial reports, and say whether it goes on."""
        history = self.histories[trial_id]
        if isinstance(report, Outcome):
            (self._fail if report.state == "failed" else self._end)(history, report)
            return False
        if report.done < history.done and not report.last:
            return True  # Catching up from a checkpoint with an earlier attempt.
        # Ray Train reports only steps that are not stored yet, and an early end replaces a step.
        if report.done > history.done + 1 or (report.last and report.done <= history.done):
            history = self.folder.trial(trial_id).history()
        elif report.done > history.done:
            history = replace(history, steps=(*history.steps, report))
        cell = history.trial.cell
        if report.last:
            self._complete(history)
        elif reason := self._searches[cell].stop_reason(history, self._of(cell)):
            self._end(history, Outcome(state="pruned", reason=reason))
        else:
            self._update(history)
        return trial_id in self.running

    def _next(self) -> History | None:
        for name in self.again:
            if self._completed(self._needed_by(self.histories[name].trial)):
                self.again.remove(name)
                return self.histories[name]
        if trial := self._next_preparation() or self._next_task() or self._next_of_a_cell():
            # Anew for a task that cells share, since the one that issued it may have dropped it.
            self.folder.trial(trial.id).issue(trial)
            return replace(self.histories.get(trial.id, History(trial)), trial=trial)
        return None

    def _needed_by(self, trial: Trial) -> tuple[str, ...]:
        """The reference trials that it waits for. One that was lost runs again before it."""
        if trial.competes or (trial.task and not trial.role):
            return self._prerequisites[trial.cell]
        return self._preparations[trial.id].after if trial.id in self._preparations else ()

    def _start(self, history: History) -> History:
        history = replace(history, attempts=history.attempts + 1, outcome=None)
        halvings = self._retries.halvings_for(history.trial)
        self.folder.trial(history.trial.id).start(history.attempts, halvings)
        self.running.add(history.trial.id)
        self._attempted.add(history.trial.id)
        self._update(history)
        return history

    def _next_preparation(self) -> Trial | None:
        ready = (each for each in self._preparations.values() if self._completed(each.after))
        return next((each.trial for each in ready if each.trial.id not in self.histories), None)

    def _next_task(self) -> Trial | None:
        for cell in self.folder.cells.values():
            if cell.tasks and cell.id not in self._tasks:
                self._tasks[cell.id] = task_trials(cell, self._final_winner(cell.id))
            for trial in self._tasks.get(cell.id, ()):
                known = self.histories.get(trial.id, History(trial))
                if known.state in ("completed", "diverged") or trial.id in self._attempted:
                    continue
                if self._completed([str(trial.subject), *self._needed_by(trial)]):
                    return trial
        return None

    def _final_winner(self, cell: str) -> Finalist | None:
        own = self._of(cell)
        if all(each.outcome for each in own) and self._searches[cell].is_finished(own):
            return Standings(self.folder.cells[cell], own).winner
        return None

    def _next_of_a_cell(self) -> Trial | None:
        """The least busy cell goes first: a pruner decides better after trials than beside them."""
        busy = Counter(self.histories[name].trial.cell for name in self.running)
        for cell in sorted(self._searches, key=busy.__getitem__):
            ready = self._completed(self._prerequisites[cell])
            if ready and (trial := self._searches[cell].propose(self._of(cell))):
                return self._under_a_free_id(trial)
        return None

    def _under_a_free_id(self, trial: Trial) -> Trial:
        """Search trials are numbered by their count, which repeats a number if one was lost."""
        if trial.stage != "search":
            return trial
        ids = (f"{trial.cell}-{number:03}" for number in itertools.count())
        return trial.model_copy(update={"id": next(e for e in ids if e not in self.histories)})

    def _completed(self, names: Iterable[str]) -> bool:
        return all(
            name in self.histories and self.histories[name].state == "completed" for name in names
        )

    def _of(self, cell: str) -> list[History]:
        return list(self._by_cell[cell].values())

    def _complete(self, history: History) -> None:
        self._end(history, Outcome(state="completed", reason=history.steps[-1].stop_reason))
        self._drop_losers_weights(history.trial.cell)

    def _fail(self, history: History, outcome: Outcome) -> None:
        # Its ranks may have stored a last step that they did not live to report.
        if _is_done(stored := self.folder.trial(history.trial.id).history()):
            self._complete(stored)
        elif self._retries.allows_another(self.folder.cells[history.trial.cell], history, outcome):
            self.again.append(history.trial.id)
            self._end(history, outcome)
            self._update(history)
        else:
            self._end(history, outcome)

    def _end(self, history: History, outcome: Outcome) -> None:
        own = self.folder.trial(history.trial.id)
        outcome = own.end(history.attempts, outcome)
        self.running.discard(history.trial.id)
        if outcome.state == "paused":
            self._update(replace(history, pause=outcome.reason))
            return
        self._update(replace(history, outcome=outcome))
        if outcome.state != "failed":
            own.drop_checkpoints()
        if outcome.state in ("pruned", "diverged") and history.steps:
            own.drop_weights()

    def _drop_losers_weights(self, cell: str) -> None:
        kept = possible_winners(self.folder.cells[cell], self._of(cell))
        for name, history in self._by_cell[cell].items():
            if history.state == "completed" and name not in kept and name not in self._dropped:
                self.folder.trial(name).drop_weights()
                self._dropped.add(name)

    def _update(self, history: History) -> None:
        self.histories[history.trial.id] = history
        if history.trial.competes:
            self._by_cell[history.trial.cell][history.trial.id] = history
            self._tasks.pop(history.trial.cell, None)
        for listener in self.listeners:
            listener(history)


def _is_done(history: History) -> bool:
    return bool(history.steps) and history.steps[-1].last
