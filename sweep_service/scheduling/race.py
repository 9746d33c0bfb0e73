"""The race of a cell's best rates over the other seeds, and its winner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from trainables.store.records import History

LOST_STATES = ("diverged", "failed")

COLLAPSE = 1 / 3
"""A seed has collapsed if it loses this share of the first seed's score, and of its gain."""
LEAST_COLLAPSE = 0.1
"""It must also lose this share of the scale, or noise would do it where scores are near 0."""
LEAST_TIE, MOST_TIE = 0.001, 0.01
"""Two means tie within a standard error of each other, kept between these shares of the scale."""
MAX_FINALISTS = 12
"""At four rates a doubling, enough to step back by a factor of 8."""


@dataclass(frozen=True)
class Finalist:
    """A completed search trial, with its repeats on the other seeds."""

    search: History
    repeats: tuple[History, ...]
    """One for each seed that has begun, in the order of the cell's seeds."""
    scores: dict[int, float]
    """Seed → score, higher being better, for the seeds that have one. The first is the search's."""
    fault: str | None = None
    """Why it does not hold on every seed, such as `seed 1 collapsed`."""
    stop_at: int | None = None
    """The epoch that it counts with, if that is not the last."""

    @property
    def lr(self) -> float:
        return self.search.trial.lr or 0.0

    @property
    def mean(self) -> float:
        return fmean(self.scores.values())

    @property
    def first_score(self) -> float:
        return self.scores[self.search.trial.seed]

    @property
    def runs(self) -> tuple[History, ...]:
        """A trial for each seed that has begun, whose last scores and weights are its own."""
        seed = self.search.trial.seed
        is_replaced = self.stop_at or any(run.trial.seed == seed for run in self.repeats)
        return self.repeats if is_replaced else (self.search, *self.repeats)

    @property
    def completed(self) -> list[History]:
        return [run for run in self.runs if run.state == "completed"]

    @property
    def lost(self) -> list[History]:
        """The seeds that ended without a final score."""
        return [run for run in self.runs if run.state in LOST_STATES]

    def unstarted(self, seeds: Sequence[int]) -> list[int]:
        started = {run.trial.seed for run in self.repeats}
        return [seed for seed in seeds[1:] if seed not in started]


def most_complete(finalists: Sequence[Finalist]) -> Finalist | None:
    """The finalist with the fewest lost seeds, then the most scores, then the best mean."""
    return max(finalists, key=lambda f: (-len(f.lost), len(f.scores), f.mean), default=None)


class Race:
    """Decides which rate runs on which seed next, and which wins.

    A rate *holds* once it has run on every seed without a fault: it neither diverged, collapsed nor
    missed a floor. The *leader* is the one that holds with the best mean.

    1. Until there is a leader, the best rate without a fault runs on the other seeds.
    2. Then any rate that could beat the leader by more than a tie runs, one seed at a time, for as
       long as it could.
    3. Last, the gentlest rate that could tie with the leader runs in the same way.

    The winner is the lowest rate that holds and ties with the leader. `candidates` are the best
    completed trials, best first by the first seed, and include all that have run on another.
    """

    def __init__(self, candidates: Sequence[Finalist], seeds: Sequence[int], scale: float) -> None:
        self._candidates, self._seeds, self._scale = candidates, seeds, scale
        self._sound = [each for each in candidates if not each.fault]
        self._holders = [each for each in self._sound if len(each.scores) == len(seeds)]
        self._leader = max(self._holders, key=lambda each: each.mean, default=None)

    @property
    def winner(self) -> Finalist | None:
        """If no rate holds, the one that still may, or failing that the least bad."""
        if not (leader := self._leader):
            able = [each for each in self._sound if self._may_run(each)]
            return most_complete([f for f in able if f.repeats] or able[:1] or self._begun)
        tied = (h for h in self._holders if leader.mean - h.mean <= self._tie(leader, h))
        return min(tied, key=lambda each: each.lr)

    @property
    def has_leader(self) -> bool:
        return self._leader is not None

    @property
    def is_over(self) -> bool:
        """Whether it is no use to search on. A trial that failed says nothing against its rate."""
        return self._has_failed or len(self._begun) >= MAX_FINALISTS

    def next_seeds(self, confirm_top: int) -> Iterator[tuple[Finalist, int]]:
        """The repeats that can start now."""
        for finalist in self._sound[:confirm_top] if confirm_top > 1 else ():
            yield from ((finalist, seed) for seed in finalist.unstarted(self._seeds))
        running = [f for f in self._candidates if any(not run.outcome for run in f.repeats)]
        if not (contender := self._contender()) or any(f is not contender for f in running):
            return
        # Seeds run side by side only where one more is unlikely to end the matter.
        if not running or (not self._leader and len(contender.scores) > 1):
            yield from ((contender, seed) for seed in contender.unstarted(self._seeds))

    @property
    def _begun(self) -> list[Finalist]:
        return [each for each in self._candidates if each.repeats]

    @property
    def _has_failed(self) -> bool:
        return any(run.state == "failed" for each in self._sound for run in each.repeats)

    def _may_run(self, finalist: Finalist) -> bool:
        """A full race still admits a clearly better rate, which a resumed search may have added."""
        if finalist.repeats or not self.is_over:
            return True
        rivals = [self._leader] if self._leader else self._begun
        goal = max(each.first_score for each in rivals) + MOST_TIE * self._scale
        return finalist.first_score > goal and not self._has_failed

    def _contender(self) -> Finalist | None:
        able = [each for each in self._sound if each.unstarted(self._seeds) and self._may_run(each)]
        if not (leader := self._leader):
            begun = [each for each in self._sound if each.repeats]
            if begun or not able:
                return most_complete(begun)
            floor = able[0].first_score - LEAST_TIE * self._scale
            return min((f for f in able if f.first_score >= floor), key=lambda each: each.lr)
        tie = self._tie(leader)
        leads = [(self._best_lead(each, leader), each) for each in able]
        if better := [pair for pair in leads if pair[0] > tie]:
            return max(better, key=lambda pair: (bool(pair[1].repeats), pair[0]))[1]
        gentler = [each for lead, each in leads if each.lr < leader.lr and lead >= -tie]
        if any(each.lr < leader.lr for each in self._begun):
            gentler = [each for each in gentler if each.repeats]
        return min(gentler, key=lambda each: each.lr, default=None)

    def _best_lead(self, rival: Finalist, leader: Finalist) -> float:
        """The rival's mean less the leader's, if its remaining seeds go well.

        Each is taken to match the rival's best seed so far, or to keep its lead so far over the
        leader, whichever is higher.
        """
        lead = fmean(score - leader.scores[seed] for seed, score in rival.scores.items())
        best = max(rival.scores.values())
        hoped = (rival.scores.get(s, max(best, score + lead)) for s, score in leader.scores.items())
        return fmean(hoped) - leader.mean

    def _tie(self, leader: Finalist, rival: Finalist | None = None) -> float:
        """The standard error of the leader's lead over a rival, or else of its own mean."""
        values = [v - (rival.scores[seed] if rival else 0) for seed, v in leader.scores.items()]
        error = stdev(values) / math.sqrt(len(values))
        return min(max(error, LEAST_TIE * self._scale), MOST_TIE * self._scale)
