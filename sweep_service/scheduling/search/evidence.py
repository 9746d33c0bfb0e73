"""What a cell's search trials have shown, kept up to date one trial at a time."""

import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from sweep_service.scheduling.curves import Curve, build_curve
from sweep_service.scheduling.ranking import CellRanking, hyperparameter_key
from sweep_service.scheduling.selection import Selection
from trainables.store.records import History

SAMPLE = 96
"""In a cell with more trials, a decision reads this many, besides the best and the running."""
_BEST = 16

Item = TypeVar("Item")


class Evidence:
    """The curves of a cell's search trials, and the starting rates that have yet to be tried.

    `rates` are the starting rates, in the order in which they are to start. One counts as tried if
    a trial lies within `reach` doublings of it.
    """

    def __init__(
        self, ranking: CellRanking, rungs: Sequence[int], rates: Sequence[float], reach: float
    ) -> None:
        self._ranking, self._rungs, self._reach = ranking, rungs, reach
        self._starting, self._waiting = sorted(rates), list(rates)
        self._untried = set(rates)
        self._by_rate: list[tuple[float, float, str]] = []
        self._cache: dict[str, tuple[History, Selection, Curve]] = {}
        self._numbers: dict[str, int] = {}
        self.by_key: dict[Hashable, list[str]] = defaultdict(list)
        """The trials of each point. An earlier release may have run one twice."""

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, history: History) -> None:
        trial, lr = history.trial, history.trial.lr or 0.0
        if trial.id in self._numbers:
            return
        self._numbers[trial.id] = len(self._numbers)
        self.by_key[hyperparameter_key(trial)].append(trial.id)
        insort(self._by_rate, (lr, trial.created, trial.id))
        place = bisect_left(self._starting, lr)
        for rate in self._starting[max(0, place - 1) : place + 1]:
            is_near = rate == lr or (rate and lr and abs(math.log2(rate / lr)) < self._reach)
            if is_near and rate in self._untried:
                self._untried.remove(rate)
                self._waiting.remove(rate)

    def is_starting_rate(self, lr: float) -> bool:
        place = bisect_left(self._starting, lr)
        return self._starting[place : place + 1] == [lr]

    def waiting(self) -> list[Curve]:
        """An empty curve for each starting rate without a trial: the next, and a sample of all."""
        rates = dict.fromkeys([*self._waiting[: SAMPLE // 3], *_spread(self._waiting)])
        return [Curve(lr) for lr in rates]

    def started(self, everything: bool = False) -> dict[str, Curve]:
        """Each search trial's curve by its id, oldest first; a sample of them in a large cell."""
        names: Sequence[str] = list(self._numbers) if everything or len(self) <= SAMPLE else []
        if len(names) < len(self):
            ranking = self._ranking
            best = ranking.best_trials(_BEST + ranking.cell.settings.search.confirm_top)
            chosen = {*(name for *_, name in _spread(self._by_rate)), *best, *ranking.unfinished}
            names = sorted(
                filter(self._numbers.__contains__, chosen), key=self._numbers.__getitem__
            )
        return {name: self._discounted(self._ranking.runs[name]) for name in names}

    def curve(self, history: History) -> Curve:
        # Histories are immutable, and between two decisions few of them are replaced.
        cached, selection = self._cache.get(history.trial.id), self._ranking.selection
        if cached is None or cached[0] is not history or cached[1] is not selection:
            cached = history, selection, build_curve(selection, history, self._rungs)
            self._cache[history.trial.id] = cached
        return cached[2]

    def can_go_on(self, history: History) -> bool:
        """Whether it was pruned, and no other trial of its point has ended or got further."""
        twins = map(self._ranking.runs.__getitem__, self.by_key[hyperparameter_key(history.trial)])
        return history.state == "pruned" and history is max(
            twins, key=lambda run: (run.state != "pruned", run.done)
        )

    def _discounted(self, history: History) -> Curve:
        curve, penalty = self.curve(history), self._ranking.penalty(history)
        if penalty == math.inf and history.outcome:
            return replace(curve, state="diverged")
        return replace(curve, penalty=penalty) if penalty and history.outcome else curve


def _spread(items: Sequence[Item]) -> Sequence[Item]:
    if len(items) <= SAMPLE:
        return items
    return [items[i * (len(items) - 1) // (SAMPLE - 1)] for i in range(SAMPLE)]
