"""One cell's search and confirmation, as pure functions of its trials' histories."""

from collections.abc import Sequence
from typing import Any

from sweep_service.scheduling.curves import curve_of
from sweep_service.scheduling.pruning import pruner_for
from sweep_service.scheduling.standings import Standings
from trainables.store.records import CellRecord, History, Trial


class CellSearch:
    def __init__(self, cell: CellRecord) -> None:
        self.cell, self._search = cell, cell.settings.search
        self._pruner = pruner_for(self._search)
        every = cell.settings.train.score_every
        regular = range(every, cell.total, every) if every else ()
        self._score_at = tuple(sorted({*self._pruner.rungs(cell.total), *regular}))

    def propose(self, histories: Sequence[History]) -> Trial | None:
        """The next trial; None while the cell waits for running ones, or when it is finished."""
        standings = Standings(self.cell, histories)
        searches = standings.searches
        if len(searches) < self._search.size:
            return self._search_trial(len(searches), *self._draw(searches))
        if any(each.outcome is None for each in searches):
            return None
        return self._rescue(standings) or self._confirmation(standings)

    def is_finished(self, histories: Sequence[History]) -> bool:
        """Whether a cell with no trial running has none left to run."""
        searches = sum(each.trial.stage == "search" for each in histories)
        return searches >= self._search.size and self.propose(histories) is None

    def stop_reason(self, history: History, histories: Sequence[History]) -> str | None:
        """Why a trial should stop after its latest step, if it should."""
        trial = history.trial
        judged = trial.stage == "search" and self.cell.prunable and not trial.protected
        if not (judged and history.steps[-1].metrics):
            return None
        others = [
            curve_of(self.cell, each)
            for each in histories
            if each.trial.stage == "search" and each.trial.id != trial.id
        ]
        return self._pruner.stop_reason(curve_of(self.cell, history), others)

    def _draw(self, searches: Sequence[History]) -> tuple[float | None, dict[str, Any]]:
        if self._search.sampler == "optuna":
            from sweep_service.scheduling.optuna_draws import draw  # Optuna takes a second.

            return draw(self.cell, searches)
        tried = {each.trial.lr for each in searches}
        return next(lr for lr in reversed(self._search.grid()) if lr not in tried), {}

    def _rescue(self, standings: Standings) -> Trial | None:
        """If every trial that was kept then diverged, run a pruned one to the end after all."""
        repeated = [(e.trial.lr, e.trial.sampled) for e in standings.searches if e.trial.protected]
        pruned = [
            each
            for each in standings.searches
            if each.state == "pruned" and (each.trial.lr, each.trial.sampled) not in repeated
        ]
        if standings.finalists or not pruned:
            return None
        best = max(pruned, key=lambda each: (each.done, standings.score(each))).trial
        return self._search_trial(len(standings.searches), best.lr, best.sampled, protected=True)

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
