"""A sweep's state, rebuilt from its records, and every change to it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from sweep_service.scheduling.cancellation import WantedTrials
from sweep_service.scheduling.cell_storage import CellStorage
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.references import prerequisites, reference_trials
from sweep_service.scheduling.retention import removable_files
from sweep_service.scheduling.retries import RetryPolicy
from sweep_service.scheduling.robustness.choice import RobustChoice
from sweep_service.scheduling.robustness.scores import StoredAttacks
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.selection import check_metric_names
from trainables.store.controls import cancelled_cells
from trainables.store.folder import RunFolder
from trainables.store.records import History, Outcome, Step, Trial
from trainables.store.summaries import SummaryWriter

Listener = Callable[[History], None]


class SweepState:
    """Decides which trial of a sweep runs next and which stops, and records it in the run folder.

    It is built from the folder's records alone, so starting a sweep and resuming one are the same.
    It runs nothing itself: Ray Tune, or a test, drives it like this.

        state = SweepState(folder)
        while history := state.start_next():
            for step in steps_of(history.trial):
                if not state.report(history.trial.id, step):
                    break

    Retries go first, then the trials of Original and Retrain, then downstream tasks, and then the
    cells' own trials. Each listener is called with a trial's history whenever that changes.
    """

    def __init__(self, folder: RunFolder, listeners: Iterable[Listener] = ()) -> None:
        self.folder, self.listeners = folder, list(listeners)
        self._searches = {name: CellSearch(cell) for name, cell in folder.cells.items()}
        self._prerequisites = {name: prerequisites(cell) for name, cell in folder.cells.items()}
        references = (ref for cell in folder.cells.values() for ref in reference_trials(cell))
        self._reference_trials = {ref.trial.id: ref for ref in references}
        summaries = SummaryWriter(folder.files)
        self._storage = {n: CellStorage(folder, s, summaries) for n, s in self._searches.items()}
        self.histories: dict[str, History] = {}
        self.running: set[str] = set()
        self.retry_queue: list[str] = []
        """Trials that wait for another attempt."""
        self.wanted = WantedTrials(
            folder.manifest.cells, cancelled_cells(folder.files, folder.cells)
        )
        self.spent_budget: str | None = None
        """The budget that has run out, after which no attempt starts."""
        self.pausing: dict[str, str] = {}
        """The running trials that have been asked to pause, each with the reason."""
        self._retries = RetryPolicy()
        self._attempted: set[str] = set()
        self._idle: set[str] = set()
        """The cells that have nothing to propose until one of their trials changes."""
        self._task_trials: dict[str, list[Trial]] = {}
        """A cache of each cell's downstream trials, dropped when what decides them changes."""
        for history in sorted(folder.histories().values(), key=lambda run: run.trial.runs_method):
            if history.trial.task:
                self._update(history)  # `_next_task` restarts it if a cell still has that task.
            elif history.state in ("pending", "running", "paused", "failed"):
                self.retry_queue.append(history.trial.id)
                goes_on = history.trial in self.wanted
                self._update(replace(history, outcome=None, pause=None) if goes_on else history)
            else:
                self._update(history)
        for cell, storage in self._storage.items():
            storage.take_stock()
            self._tidy(cell)

    def start_next(self) -> History | None:
        """Record the start of the attempt that should run next, if any can.

        On the way, a rate that cannot win is recorded as pruned, without an attempt.
        """
        while not self.spent_budget and (history := self._next()):
            is_new = not (history.attempts or history.outcome)
            if not (reason := is_new and self._stop_reason(history)):
                return self._start(history)
            self._end(history, Outcome(state="pruned", reason=reason))
        return None

    def report(self, trial_id: str, report: Step | Outcome) -> bool:
        """Record a running trial's step or outcome, and return whether the trial goes on.

        A trial that is pruned may go on just to save a checkpoint, and then reports once more.
        """
        history = self.histories[trial_id]
        if history.state == "pruned":
            self._release(history)
            return False
        if isinstance(report, Outcome):
            (self._fail if report.state == "failed" else self._end)(history, report)
            return False
        if report.done < history.done and not report.last:
            return True  # It resumed from a checkpoint, and is repeating stored steps.
        # Ray Train reports only steps that are not stored yet, and an early end replaces a step.
        if report.done > history.done + 1 or (report.last and report.done <= history.done):
            history = self.folder.trial(trial_id).history()
        elif report.done > history.done:
            history = replace(history, steps=(*history.steps, report))
        if report.last:
            self._complete(history)
        elif reason := self._stop_reason(history):
            saves = self._storage[history.trial.cell].make_room_to_pause(history)
            self._end(history, Outcome(state="pruned", reason=reason, saves_checkpoint=saves))
        else:
            self._update(history)
        return trial_id in self.running

    def can_start_next(self) -> bool:
        """Whether `start_next` has anything to start, or to record as pruned."""
        upcoming = (
            self._next_retry,
            self._next_reference_trial,
            self._next_task,
            self._next_cell_trial,
        )
        return not self.spent_budget and any(find() for find in upcoming)

    def end_on_budget(self, budget: str) -> None:
        """Start nothing more, and ask the running trials to pause."""
        self.spent_budget = budget
        self._ask_to_pause(self.running, "budget")

    def set_cancelled(self, cells: Collection[str]) -> None:
        """Start nothing for these cells, and ask their running trials to pause. Others go on."""
        self.wanted = WantedTrials(self.folder.manifest.cells, cells)
        unwanted = {name for name in self.running if self.histories[name].trial not in self.wanted}
        self._ask_to_pause(unwanted, "cancelled")

    def remove_leftovers(self) -> None:
        """Remove the files that a killed driver left, and that no trial needs."""
        files = removable_files(self.folder, self.histories, searches=self._searches.values())
        self.folder.files.discard(files)

    def _ask_to_pause(self, names: set[str], reason: str) -> None:
        for name in sorted(names - self.pausing.keys()):
            self.folder.trial(name).ask_to_pause(self.histories[name].attempts, reason)
            self.pausing[name] = reason

    def _stop_reason(self, history: History) -> str | None:
        search = self._searches[history.trial.cell]
        search.update(history)
        return search.stop_reason(history)

    def _next_retry(self) -> str | None:
        for name in self.retry_queue:
            waiting = self.histories[name].trial
            if waiting in self.wanted and self._all_completed(self._dependencies(waiting)):
                return name
        return None

    def _next(self) -> History | None:
        if name := self._next_retry():
            self.retry_queue.remove(name)
            return self.histories[name]
        if trial := self._next_reference_trial() or self._next_task() or self._next_cell_trial():
            if (known := self.histories.get(trial.id)) and known.state == "pruned":
                return known
            # A shared task is written again, since the cell that created it may have dropped it.
            self.folder.trial(trial.id).create(trial)
            return replace(self.histories.get(trial.id, History(trial)), trial=trial)
        return None

    def _dependencies(self, trial: Trial) -> tuple[str, ...]:
        """The reference trials that it waits for. One that was lost runs again before it."""
        if trial.runs_method or trial.task:
            cell = self.folder.cells[trial.cell]
            task = cell.tasks.get(trial.task or "")
            loaded = (cell.references[role].model for role in (task.references if task else ()))
            built = tuple(model.built_by for model in loaded if model.built_by)
            return built if trial.role else self._prerequisites[trial.cell] + built
        return self._reference_trials[trial.id].after if trial.id in self._reference_trials else ()

    def _start(self, history: History) -> History:
        trial_folder, attempt = self.folder.trial(history.trial.id), history.attempts + 1
        halvings = self._retries.halvings_for(history.trial)
        if history.state == "pruned":
            self._storage[history.trial.cell].resume(history)
            again = trial_folder.start_second_chance(attempt, halvings, history.done).repeated_units
            repeated = history.repeated_units + again
            history = replace(history, pruned_at=history.done, repeated_units=repeated)
        else:
            trial_folder.start(attempt, halvings)
        history = replace(history, attempts=attempt, outcome=None, pause=None)
        self.running.add(history.trial.id)
        self._attempted.add(history.trial.id)
        self._update(history)
        return history

    def _next_reference_trial(self) -> Trial | None:
        ready = (ref for ref in self._reference_trials.values() if self._all_completed(ref.after))
        new = (ref.trial for ref in ready if ref.trial.id not in self.histories)
        return next((trial for trial in new if trial in self.wanted), None)

    def _next_task(self) -> Trial | None:
        for cell in self.folder.cells.values():
            if cell.id in self.wanted.cancelled:
                continue
            if cell.tasks and cell.id not in self._task_trials:
                self._task_trials[cell.id] = self._due_tasks(self._searches[cell.id])
            for trial in self._task_trials.get(cell.id, ()):
                known = self.histories.get(trial.id, History(trial))
                if known.state in ("completed", "diverged") or trial.id in self._attempted:
                    continue
                if self._all_completed([str(trial.subject), *self._dependencies(trial)]):
                    return trial
        return None

    def _due_tasks(self, search: CellSearch) -> list[Trial]:
        """The attacks that choose the winner go first, since a failed one may yet change it."""
        if not search.is_finished:
            return task_trials(search.cell, None)
        choice = RobustChoice(search.ranking, StoredAttacks(self.folder, self.histories))
        return choice.trials + task_trials(search.cell, choice.winner if choice.is_made else None)

    def _next_cell_trial(self) -> Trial | None:
        """The least busy cell goes first, since a pruner learns most from finished trials."""
        busy = Counter(self.histories[name].trial.cell for name in self.running)
        for cell in sorted(
            (c for c in self._searches if c not in self._idle), key=busy.__getitem__
        ):
            if cell not in self.wanted.cancelled and self._all_completed(self._prerequisites[cell]):
                trial = self._searches[cell].propose()
                # A pruned trial cannot go on while it is still saving its checkpoint.
                if trial and trial.id not in self.running:
                    return trial
                self._idle.add(cell)
        return None

    def _all_completed(self, names: Iterable[str]) -> bool:
        runs = map(self.histories.get, names)
        return all(run and run.state == "completed" for run in runs)

    def _complete(self, history: History) -> None:
        self._end(history, Outcome(state="completed", reason=history.steps[-1].stop_reason))

    def _fail(self, history: History, outcome: Outcome) -> None:
        # Its ranks may have stored a last step that they did not live to report.
        stored = self.folder.trial(history.trial.id).history()
        if stored.steps and stored.steps[-1].last:
            self._complete(stored)
        elif self._retries.should_retry(self.folder.cells[history.trial.cell], history, outcome):
            self.retry_queue.append(history.trial.id)
            self._end(history, outcome)
            self._update(history)
        else:
            self._end(history, outcome)

    def _end(self, history: History, outcome: Outcome) -> None:
        trial_folder = self.folder.trial(history.trial.id)
        outcome = trial_folder.end(history.attempts, outcome)
        if not outcome.saves_checkpoint:
            self.running.discard(history.trial.id)
        if self.pausing.pop(history.trial.id, None):
            trial_folder.drop_pause_request()
            if outcome.state == "paused":  # It goes on if its cell is taken up again.
                self.retry_queue.append(history.trial.id)
        if outcome.state == "paused":
            self._update(replace(history, pause=outcome.reason))
            return
        self._update(history := replace(history, outcome=outcome))
        if outcome.state != "failed" and not outcome.saves_checkpoint:
            self._release(history)

    def _release(self, history: History) -> None:
        """Free the slot and the disk of a trial that has ended for good, or is pruned."""
        self.running.discard(history.trial.id)
        self._idle.discard(cell := history.trial.cell)
        self._storage[cell].release(history)
        if history.trial.runs_method:
            self._tidy(cell)

    def _tidy(self, cell: str) -> None:
        for history in self._storage[cell].drop_what_cannot_win():
            self._remember(history)

    def _update(self, history: History) -> None:
        self._remember(history)
        for listener in self.listeners:
            listener(history)

    def _remember(self, history: History) -> None:
        trial = history.trial
        before, self.histories[trial.id] = self.histories.get(trial.id), history
        if trial.task and history.outcome != (before and before.outcome):
            # Under `search.after_attack` a cell's tasks decide its winner, and so its next ones.
            for cell, trials in list(self._task_trials.items()):
                chooses = self.folder.cells[cell].settings.search.after_attack
                if chooses and any(each.id == trial.id for each in trials):
                    del self._task_trials[cell]
        if trial.runs_method:
            self._searches[trial.cell].update(history)
            self._idle.discard(trial.cell)
            self._task_trials.pop(trial.cell, None)
        for search in self._searches.values() if trial.stage == "reference" else ():
            search.update(history)
            is_original = trial.id == search.cell.references["original"].scored_by
            if is_original and history.state == "completed":
                self._task_trials.pop(search.cell.id, None)  # Floors have waited for these scores.
                check_metric_names(search.cell, history.metrics)
