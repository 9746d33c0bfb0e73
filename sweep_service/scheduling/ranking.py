"""The ranking of a cell's trials. Scheduling and reports share it, so they cannot disagree."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from sweep_service.scheduling.race import (
    COLLAPSE,
    LEAST_COLLAPSE,
    MOST_TIE,
    Finalist,
    Race,
    most_complete,
)
from sweep_service.scheduling.selection import Selection
from trainables.store.records import CellRecord, History, Trial

# How many of the best trials the race looks at, besides `search.confirm_top`.
_CANDIDATES = 32
_DERIVED = ("candidates", "ceiling", "race", "winner", "contenders", "_confirmed")


def point_key(lr: float | None, sampled: Mapping[str, Any]) -> Hashable:
    return lr, *sorted(sampled.items())


def hyperparameter_key(trial: Trial) -> Hashable:
    """Equal for trials of a cell that train alike, given the same seed."""
    return point_key(trial.lr, trial.sampled)


class CellRanking:
    """A cell's finalists and its winner, from the trials so far.

    The completed search trials are ranked by their score on the first seed. The best are repeated
    on the other seeds, and the winner is chosen among those: by a `Race`, or with `search.race`
    off by the best mean of the first `search.confirm_top`.

    `histories` may hold any trials. Of those that do not run the cell's method, only Original's
    scoring is read. `update` takes a trial's new state, at a cost that does not grow with the cell.
    """

    def __init__(self, cell: CellRecord, histories: Iterable[History] = ()) -> None:
        self.cell, self._search, self._seeds = cell, cell.settings.search, cell.settings.seeds
        self.runs: dict[str, History] = {}
        self.unfinished: set[str] = set()
        """The trials that have no outcome."""
        self.selection = Selection(cell, {})
        self._repeats: dict[str, dict[str, History]] = defaultdict(dict)
        self._completed: list[tuple[float, float, float, str]] = []
        """The search trials that can win, best first. A tie goes to the lower rate."""
        self._ranked: set[str] = set()
        for history in sorted(histories, key=lambda run: run.trial.runs_method):
            self.update(history)

    def update(self, history: History) -> None:
        trial = history.trial
        if trial.id == self.cell.references["original"].scored_by:
            self.selection = Selection(self.cell, history.metrics)
            self._completed, self._ranked = [], set()
            for run in self.histories:
                self.update(run)
        if trial.cell != self.cell.id or not trial.runs_method:
            return
        self.runs[trial.id] = history
        (self.unfinished.discard if history.outcome else self.unfinished.add)(trial.id)
        if trial.confirms:
            self._repeats[trial.confirms][trial.id] = history
        elif history.state != "completed" or not self.selection.is_ready:
            return
        elif trial.id not in self._ranked and (step := self.selection.counted_step(history)):
            score = self.selection.score(step.metrics or {})
            insort(self._completed, (-score, trial.lr or 0.0, trial.created, trial.id))
            self._ranked.add(trial.id)
        for name in _DERIVED:
            vars(self).pop(name, None)

    @property
    def histories(self) -> list[History]:
        return list(self.runs.values())

    @property
    def searches(self) -> list[History]:
        return [run for run in self.runs.values() if run.trial.stage == "search"]

    def best_trials(self, count: int) -> list[str]:
        """The ids of the search trials with the best scores on the first seed."""
        return [name for *_, name in self._completed[:count]]

    def orphans(self) -> set[str]:
        """The repeats of search trials that were lost, and have to run again."""
        waits = (name for name in self._repeats if self._is_unsettled(name))
        return {repeat for name in waits for repeat in self._repeats[name]}

    @property
    def races(self) -> bool:
        return self._search.race and len(self._seeds) > 1

    @property
    def scale(self) -> float:
        """What differences are measured against: the best score's size, or its gain if larger."""
        return self._size_of(-self._completed[0][0]) if self._completed else 0.0

    @cached_property
    def candidates(self) -> list[Finalist]:
        """The best completed search trials, best first, and any other that has run another seed."""
        # An Optuna study may hold a point twice, which must not take the runner-up's place too.
        top: dict[Hashable, str] = {}
        for *_, name in self._completed:
            if len(top) == self._search.confirm_top + _CANDIDATES * self.races:
                break
            if (self.runs[name].trial.lr or 0.0) <= self.ceiling:
                top.setdefault(hyperparameter_key(self.runs[name].trial), name)
        names = dict.fromkeys([*top.values(), *(self._confirmed if self.races else ())])
        finalists = (self._confirmed.get(name) or self._finalist(name) for name in names)
        return sorted(finalists, key=lambda each: (-each.first_score, each.lr))

    @property
    def finalists(self) -> list[Finalist]:
        """The candidates that have run on another seed, or are due to."""
        top = self._search.confirm_top
        return [each for place, each in enumerate(self.candidates) if place < top or each.repeats]

    @cached_property
    def race(self) -> Race:
        return Race(self.candidates, self._seeds, self.scale)

    @cached_property
    def winner(self) -> Finalist | None:
        """By the objective. None if no trial has completed, or kept to `search.keep` on every seed.

        Under `search.after_attack`, `RobustChoice` has the last word.
        """
        if self.races:
            winner = self.race.winner
        else:
            winner = most_complete([f for f in self.candidates if not self._misses_floor(f)])
        return None if winner is None or self._misses_floor(winner) else winner

    @cached_property
    def contenders(self) -> list[Finalist]:
        """The finalists that `search.after_attack` chooses among; none, if there are not two.

        They are `winner`, and then by their means those that hold on every seed and are near it.
        """
        if not (self._search.after_attack and (winner := self.winner) and self._holds(winner)):
            return []
        sound = [each for each in self.candidates if not each.fault][: self._search.confirm_top]
        rivals = [f for f in sound if f is not winner and not self.why_no_contender(f)]
        rivals.sort(key=lambda each: -each.mean)
        return [winner, *rivals][: self._search.confirm_top] if rivals else []

    def why_no_contender(self, finalist: Finalist) -> str | None:
        """What keeps a finalist from being attacked beside `winner`, whatever its rivals score."""
        if not self._holds(finalist):
            return finalist.fault or "not run on every seed"
        assert self.winner
        least = self.winner.mean - self._search.attack_margin * self.scale
        return None if finalist.mean >= least else "too far behind"

    @cached_property
    def ceiling(self) -> float:
        """The highest rate worth trying. Above two rates with a fault, none is expected to hold.

        That says nothing of a rate that was added later, and scores far above those.
        """
        if not self.races or self._search.space:
            return math.inf
        finalists = self._confirmed.values()
        sound = max((each.lr for each in finalists if not each.fault), default=0.0)
        faulty = sorted((f for f in finalists if f.fault and f.lr > sound), key=lambda f: f.lr)
        if len(faulty) < 2:
            return math.inf
        goal = max(each.first_score for each in faulty) + LEAST_COLLAPSE * self.scale
        return (
            math.inf
            if -self._completed[0][0] > goal and self._completed[0][1] > faulty[1].lr
            else faulty[1].lr
        )

    def penalty(self, search: History) -> float:
        """How far other seeds have discredited a search trial: infinitely if it cannot win."""
        name = search.trial.id
        if (search.trial.lr or 0.0) > self.ceiling:
            return math.inf
        if search.state == "completed" and name not in self._ranked:
            return math.inf
        if not (self.races and (finalist := self._confirmed.get(name))):
            return 0.0
        # The seed that chose a rate flatters it a little, which is no reason to search on.
        fall = finalist.first_score - finalist.mean - 2 * MOST_TIE * self.scale
        return math.inf if finalist.fault else max(0.0, fall)

    def score(self, history: History) -> float:
        """A completed search trial's score on the first seed."""
        step = self.selection.counted_step(history)
        return self.selection.guiding_score((step and step.metrics) or history.metrics)

    def edge(self, lr: float | None) -> str | None:
        """`lowest` or `highest` if `lr` is at that end of the rates tried, and otherwise None."""
        rates = {run.trial.lr for run in self.searches if run.trial.lr}
        if len(rates) < 2:
            return None
        return {min(rates): "lowest", max(rates): "highest"}.get(lr or 0.0)

    @cached_property
    def _confirmed(self) -> dict[str, Finalist]:
        finalists = {name: self._finalist(name) for name in self._repeats if name in self._ranked}
        return {name: each for name, each in finalists.items() if each.repeats}

    def _finalist(self, name: str) -> Finalist:
        search = self.runs[name]
        step = self.selection.counted_step(search)
        assert step and step.metrics
        stop_at = None if step.last else step.done
        # A seed runs twice if its weights were dropped. The first run stands until the second ends.
        by_seed: dict[int, History] = {}
        for run in self._repeats.get(name, {}).values():
            ends_alike = (run.trial.total if run.trial.stops_early else None) == stop_at
            if ends_alike and (run.outcome or run.trial.seed not in by_seed):
                by_seed[run.trial.seed] = run
        repeats = tuple(by_seed[seed] for seed in self._seeds if seed in by_seed)
        scores = {search.trial.seed: self.selection.score(step.metrics)}
        for run in repeats:
            if run.state == "completed":
                scores[run.trial.seed] = self.selection.score(run.metrics)
        finalist = Finalist(search, repeats, scores, stop_at=stop_at)
        faults = (self._fault(finalist, run) for run in repeats)
        return replace(finalist, fault=next(filter(None, faults), None))

    def _fault(self, finalist: Finalist, run: History) -> str | None:
        seed = run.trial.seed
        if run.state != "completed":
            return f"seed {seed} diverged" if run.state == "diverged" else None
        if shortfall := self.selection.shortfall(run.metrics):
            return f"seed {seed} left {shortfall}"
        first = finalist.first_score
        limit = max(COLLAPSE * self._size_of(first), LEAST_COLLAPSE * self.scale)
        has_collapsed = first - finalist.scores[seed] > limit
        return f"seed {seed} collapsed" if has_collapsed else None

    def _holds(self, finalist: Finalist) -> bool:
        return not finalist.fault and len(finalist.scores) == len(self._seeds)

    def _size_of(self, score: float) -> float:
        """The gain is over the worst rate, or over Original if that is better."""
        return max(abs(score), score - max(-self._completed[-1][0], self.selection.baseline))

    def _is_unsettled(self, name: str) -> bool:
        run = self.runs.get(name)
        return not (run and run.outcome) or run.state == "failed"

    def _misses_floor(self, finalist: Finalist) -> bool:
        return any(self.selection.shortfall(run.metrics) for run in finalist.completed)
