"""One cell's search and confirmation, as pure functions of its trials' histories."""

from collections.abc import Sequence
from typing import Any

from search_spaces.search import rounded
from sweep_service.scheduling.curves import Curve, curve_of
from sweep_service.scheduling.pruning import pruner_for
from sweep_service.scheduling.standings import Standings, setting_of
from trainables.store.records import CellRecord, History, Trial


class CellSearch:
    def __init__(self, cell: CellRecord, order: Sequence[float] | None = None) -> None:
        """A grid starts in `order`; by default fastest first, as those show the others' future."""
        self.cell, self._search = cell, cell.settings.search
        self._pruner = pruner_for(cell)
        self._grid = [lr or 0.0 for lr in self._search.grid() if self._search.sampler == "grid"]
        self._unbegun = [Curve(lr) for lr in order or reversed(self._grid)]
        self._size = cell.search_trials
        every = cell.settings.train.score_every
        regular = range(every, cell.total, every) if every else ()
        # Nothing can stop a lone trial, or a method that stops itself, so rungs would be wasted.
        # Without pruning they only draw a curve, which a user may decline.
        end_alone = self._search.pruning == "none" and every and every >= cell.total
        has_rungs = self._size > 1 and cell.prunable and not end_alone
        self._rungs = self._pruner.rungs() if has_rungs else ()
        self._score_at = tuple(sorted({*self._rungs, *regular}))
        self._known: dict[str, tuple[History, Curve]] = {}

    def propose(self, histories: Sequence[History]) -> Trial | None:
        """The next trial; None while the cell waits for running ones, or when it is finished.

        Ask `stop_reason` before starting it: a rate that cannot win is proposed too, last, so that
        the records say why it never ran.
        """
        standings = Standings(self.cell, histories)
        searches, number = standings.searches, len(standings.searches)
        if self._has_draws(searches):
            from sweep_service.scheduling.optuna_draws import draw  # Optuna takes a second.

            return self._search_trial(number, *draw(self.cell, searches, self._curves(searches)[0]))
        begun, waiting = self._curves(searches)
        if waiting and (rate := self._pruner.next_rate(waiting, begun + waiting)):
            return self._search_trial(number, rate.lr or None, {})
        if any(each.outcome is None for each in searches):
            return None
        if again := self._second_chance(searches, begun, waiting):
            rescue = not standings.finalists
            return self._search_trial(number, again.lr, again.sampled, protected=rescue)
        if lr := waiting[0].lr if waiting else self._extension(standings):
            return self._search_trial(number, lr, {})
        return self._confirmation(standings)

    def is_finished(self, histories: Sequence[History]) -> bool:
        """Whether a cell with no trial running has none left to run."""
        searches = [each for each in histories if each.trial.stage == "search"]
        is_searched = len(searches) >= self._size and not self._has_draws(searches)
        return is_searched and self.propose(histories) is None

    def stop_reason(self, history: History, histories: Sequence[History]) -> str | None:
        """Why a trial should stop after its latest step, or before its first, if it should."""
        trial = history.trial
        if trial.stage != "search" or trial.protected:
            return None
        points = curve_of(self.cell, history, self._rungs).points
        at_rung = points and points[-1].done == history.done
        if not (at_rung if history.steps else trial.lr in self._grid):
            return None
        others = [e for e in histories if e.trial.stage == "search" and e.trial.id != trial.id]
        # A second chance is not judged until it has got further than the first.
        twins = (e for e in others if (e.trial.lr, e.trial.sampled) == (trial.lr, trial.sampled))
        if any(each.state == "pruned" and each.done >= history.done for each in twins):
            return None
        begun, waiting = self._curves([*others, history])
        return self._pruner.stop_reason(begun[-1], begun + waiting)

    def _has_draws(self, searches: Sequence[History]) -> bool:
        """Whether Optuna has a trial to spend, and a new point for it.

        Trials can outnumber points: a stored study may have drawn some twice.
        """
        if self._search.sampler != "optuna" or len(searches) >= self._search.trials:
            return False
        return len({setting_of(each.trial) for each in searches}) < self._size

    def _curves(self, searches: Sequence[History]) -> tuple[list[Curve], list[Curve]]:
        """A curve for each search trial, and one for each rate of the grid that has none."""
        begun = []
        for history in searches:
            # Histories are immutable, and between two decisions few of them are replaced.
            known = self._known.get(history.trial.id)
            if known is None or known[0] is not history:
                known = history, curve_of(self.cell, history, self._rungs)
                self._known[history.trial.id] = known
            begun.append(known[1])
        tried = {curve.lr for curve in begun}
        return begun, [curve for curve in self._unbegun if curve.lr not in tried]

    def _second_chance(
        self, searches: Sequence[History], begun: list[Curve], waiting: list[Curve]
    ) -> Trial | None:
        settled = {setting_of(each.trial) for each in searches if each.state != "pruned"}
        furthest = {
            setting_of(each.trial): (curve, each.trial)
            for curve, each in sorted(zip(begun, searches, strict=True), key=lambda p: p[1].done)
        }
        pruned = [pair for setting, pair in furthest.items() if setting not in settled]
        chosen = self._pruner.second_chance([curve for curve, _ in pruned], begun + waiting)
        return next((trial for curve, trial in pruned if curve is chosen), None)

    def _extension(self, standings: Standings) -> float | None:
        """One more rate past the edge at which the search's best trial lies, within the budget."""
        rates = {each.trial.lr or 0.0 for each in standings.searches}
        spent = len(rates) - len(self._grid)
        if len(self._grid) < 2 or spent >= self._search.extend or not standings.finalists:
            return None
        best = standings.finalists[0].search
        completed = (each for each in standings.searches if each.state == "completed")
        # Among equals the lowest rate wins, which says nothing about where to look.
        tied = sum(standings.score(each) == standings.score(best) for each in completed) > 1
        if tied or not (edge := standings.edge(best.trial.lr)):
            return None
        outer, inner = self._grid[:2] if edge == "lowest" else self._grid[:-3:-1]
        lr = rounded((best.trial.lr or 0.0) * outer / inner)
        return None if lr in rates else lr

    def _confirmation(self, standings: Standings) -> Trial | None:
        for finalist in standings.finalists:
            best, run = finalist.search.trial, {each.trial.seed for each in finalist.runs}
            for seed in self.cell.settings.seeds:
                if seed not in run:
                    same = best.model_dump(include={"cell", "total", "lr", "sampled", "score_at"})
                    name = f"{best.id}-seed{seed}"
                    return Trial(id=name, stage="confirm", seed=seed, confirms=best.id, **same)
        return None

    def _search_trial(
        self, number: int, lr: float | None, sampled: dict[str, Any], protected: bool = False
    ) -> Trial:
        return Trial(
            id=f"{self.cell.id}-{number:03}",
            cell=self.cell.id,
            stage="search",
            total=self.cell.total,
            lr=lr,
            seed=self.cell.settings.seeds[0],
            sampled=sampled,
            score_at=self._score_at,
            protected=protected,
        )
