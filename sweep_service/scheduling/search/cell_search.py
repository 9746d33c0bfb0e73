"""One cell's search and confirmation, as pure functions of its trials' histories."""

from collections.abc import Iterable, Sequence

from search_spaces.schema.documents import Document
from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.pruning.registry import create_pruner
from sweep_service.scheduling.ranking import CellRanking
from sweep_service.scheduling.search.confirmation import next_repeat
from sweep_service.scheduling.search.evidence import Evidence
from sweep_service.scheduling.search.grid import extension_rate
from sweep_service.scheduling.search.peak import PeakSearch
from sweep_service.scheduling.search.profile import RateScore, rate_profile
from trainables.store.records import CellRecord, History, Trial


class CellSearch:
    """Proposes one cell's trials, and says when to stop them. Its stages come in this order:

    1. The starting rates, or Optuna's draws, on the first seed.
    2. Second chances: a pruned trial goes on if the pruning rule finds that it could still win.
    3. Further rates: around the best and beyond the range (`PeakSearch`), or beyond a grid's edge.
    4. The finalists, on the other seeds. If one collapses there, stages 2 and 3 look for the next.

    Every answer depends only on the histories that it was given, at first and through `update`, so
    resuming needs no state. The starting rates go highest first, since their early scores show
    where the lower rates will end. A replay gives its own `order`, and the `peak` search of its
    recorded rates.
    """

    def __init__(
        self,
        cell: CellRecord,
        histories: Iterable[History] = (),
        order: Sequence[float] | None = None,
        peak: PeakSearch | None = None,
    ) -> None:
        self.cell, self._search = cell, cell.settings.search
        self._pruner, self._size = create_pruner(cell), cell.search_trials
        self._peak = peak or (PeakSearch.of(self._search) if self._search.finds_peak else None)
        every = 1 if self._search.epoch == "best" else cell.settings.train.score_every
        regular = range(every, cell.total, every) if every else ()
        # Nothing can stop a lone trial, or a method that stops itself, so rungs would be wasted.
        # Without pruning they only draw a curve, which `train.score_every` can switch off.
        scores_only_at_end = not self._pruner.stops_trials and every and every >= cell.total
        has_rungs = self._size > 1 and cell.prunable and not scores_only_at_end
        rungs = self._pruner.rungs() if has_rungs else ()
        self._score_at = tuple(sorted({*rungs, *regular}))
        grid = [lr or 0.0 for lr in self._search.grid() if self._search.sampler != "optuna"]
        self.ranking, self._number = CellRanking(cell), 0
        reach = self._peak.spacing / 2 if self._peak else 0.0
        self._evidence = Evidence(self.ranking, rungs, order or grid[::-1], reach)
        for history in sorted(histories, key=lambda run: run.trial.runs_method):
            self.update(history)

    def update(self, history: History) -> None:
        """Take in a trial's new state."""
        self.ranking.update(history)
        if history.trial.stage == "search" and history.trial.cell == self.cell.id:
            self._evidence.add(history)

    def propose(self) -> Trial | None:
        """A new trial, or a pruned one that is to go on. None if the cell waits or is finished.

        Ask `stop_reason` before starting a new one: a rate that cannot win is proposed too, last,
        so that the records say why it never ran.
        """
        if not self.ranking.selection.is_ready:
            return None
        if self._has_draws():
            return self._draw()
        runs, waiting = self.ranking.runs, self._evidence.waiting()
        is_searching = any(runs[name].trial.stage == "search" for name in self.ranking.unfinished)
        if is_searching and not waiting:
            return None
        started = self._evidence.started(everything=not waiting)
        curves = [*started.values(), *waiting]
        if waiting and (rate := self._pruner.next_rate(waiting, curves)):
            return self._search_trial(rate.lr)
        if is_searching:
            return None
        if again := self._second_chance(started, curves):
            return again
        if waiting:
            return self._search_trial(waiting[0].lr)
        if lr := self._further_rate(curves):
            return self._search_trial(lr)
        return next_repeat(self.ranking)

    @property
    def is_finished(self) -> bool:
        """Whether nothing runs, and nothing is left to run."""
        is_waiting = self.ranking.unfinished or not self.ranking.selection.is_ready
        return not (is_waiting or self._has_draws() or self.propose())

    def stop_reason(self, history: History) -> str | None:
        """Why a trial should stop after its latest step, or before its first, if it should.

        `update` must have been given this history.
        """
        trial = history.trial
        if trial.stage != "search" or trial.protected or history.state == "completed":
            return None
        points = self._evidence.curve(history).points
        at_rung = points and points[-1].done == history.done
        if not (at_rung if history.steps else self._may_be_skipped(trial)):
            return None
        # A second chance lasts at least until the next rung.
        if history.pruned_at is not None and history.done <= history.pruned_at:
            return None
        started, waiting = self._evidence.started(), self._evidence.waiting()
        curves = [*started.values(), *waiting]
        rivals = (c for c in curves if c.state in ("pending", "running", "completed"))
        if history.pruned_at is not None and all(c is started[trial.id] for c in rivals):
            return None
        return self._pruner.stop_reason(started[trial.id], curves)

    def may_go_on(self, history: History) -> bool:
        """Whether a running trial that is about to be pruned is worth a checkpoint."""
        started = self._evidence.started()
        return self._pruner.may_go_on(started[history.trial.id], list(started.values()))

    def profile(self) -> list[RateScore]:
        """The final score at each rate tried, measured or estimated. Empty for a `search.space`."""
        curves = self._evidence.started(everything=True).values()
        return [] if self._search.space else rate_profile(list(curves))

    def _may_be_skipped(self, trial: Trial) -> bool:
        return self._search.sampler != "optuna" and self._evidence.is_starting_rate(trial.lr or 0.0)

    def _has_draws(self) -> bool:
        """Whether Optuna has a trial to spend, and a new point for it.

        Trials can outnumber points: a stored study may have drawn some twice.
        """
        has_trial = self._search.sampler == "optuna" and len(self._evidence) < self._search.trials
        return has_trial and len(self._evidence.by_key) < self._size

    def _draw(self) -> Trial:
        # Importing Optuna takes a second.
        from sweep_service.scheduling.search.optuna_sampler import suggest_point

        started = self._evidence.started()
        results = [(self.ranking.runs[name].trial, curve) for name, curve in started.items()]
        point = suggest_point(self.cell, results, self._evidence.by_key.keys(), len(self._evidence))
        return self._search_trial(*point)

    def _second_chance(self, started: dict[str, Curve], curves: list[Curve]) -> Trial | None:
        runs = self.ranking.runs
        pruned = {
            name: curve
            for name, curve in started.items()
            if curve.state == "pruned" and self._evidence.can_go_on(runs[name])
        }
        chosen = self._pruner.second_chance(list(pruned.values()), curves)
        return next((runs[name].trial for name, curve in pruned.items() if curve is chosen), None)

    def _further_rate(self, curves: list[Curve]) -> float | None:
        if self.ranking.races and self.ranking.race.is_over and not self.ranking.race.has_leader:
            return None
        if self._peak:

            def may_win(lr: float) -> bool:
                return not self._pruner.stop_reason(untried := Curve(lr), [*curves, untried])

            return self._peak.next_rate(curves, self.ranking.ceiling, may_win)
        return extension_rate(self.ranking) if self._search.sampler != "optuna" else None

    def _search_trial(self, lr: float | None, sampled: Document | None = None) -> Trial:
        # Not numbered by their count, which would repeat a number if a trial's folder was lost.
        while (name := f"{self.cell.versioned_id}-{self._number:03}") in self.ranking.runs:
            self._number += 1
        return Trial(
            id=name,
            cell=self.cell.id,
            version=self.cell.version,
            stage="search",
            total=self.cell.total,
            lr=lr or None,
            seed=self.cell.settings.seeds[0],
            sampled=sampled or {},
            score_at=self._score_at,
        )
