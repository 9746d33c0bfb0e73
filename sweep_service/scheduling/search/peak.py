"""`search.sampler: peak`: the rates that follow the starting ones."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from search_spaces.schema.learning_rates import ladder
from search_spaces.schema.search import Search
from sweep_service.scheduling.curves import CLOSE, Curve, is_flat, score_range
from sweep_service.scheduling.search.profile import RateScore, rate_profile

# Shares of the range of the cell's scores.
TOLERANCE = 0.01
"""A rate is tried only if it may beat the best by this much."""
SLOPE = 0.1
"""How fast the score is taken to rise for each doubling, where no neighbours show that."""
STEEP = 0.4
"""A peak is sharp if the score falls this fast beside it, for each doubling."""
FLANK = 0.25
"""A rate this far below its neighbour may be on the peak's tail, which is not concave."""
NOISE = 0.02
"""How far a score may stray from the curve through its neighbours, a doubling away from them."""

RESOLUTION = 0.003
"""Nor is one tried for less than this share of the best score's size."""
_SAME_RATE = 1.015
_WIDE_GAP = 0.6
_NOTHING = 1e-6
_BLIND_STEP = 3
"""In doublings, how far to look beyond a range in which every score is nothing."""


@dataclass(frozen=True)
class PeakSearch:
    """Chooses the next rate, from the final scores of the rates tried so far.

    1. It *brackets* the peak: while the best score may lie beyond an end of the rates tried, it
       takes a step that way.
    2. It *refines* the peak: it halves the gap between two neighbouring rates in which a concave
       curve could rise furthest above the best score. The gaps next to any rate that is close to
       the best count, and so do those of a second peak.
    3. It tries a rate below a good trial that scored higher on its way than any has ended, and
       the two next to a sharp peak.

    It ends when no gap has room for a better score, or for another of `rates`. So a flat peak ends
    it early, and a sharp one is located to the nearest rate.
    """

    rates: Sequence[float]
    """Every rate that it may add, rising."""
    spacing: float
    """The distance between the starting rates, in doublings."""
    probes: Sequence[float] = ()
    """A rate far above the range and one far below, for a range in which nothing scores."""

    @classmethod
    def of(cls, search: Search) -> Self:
        grid = [lr for lr in search.grid() if lr]
        spacing = math.log2(grid[-1] / grid[0]) / max(1, len(grid) - 1)
        reach = 2 ** (search.extensions * _step(spacing))
        peak = cls(ladder(grid[0] / reach, grid[-1] * reach, search.rates_per_doubling), spacing)
        probes = *peak._beyond(grid[-1], _BLIND_STEP), *peak._beyond(grid[0], -_BLIND_STEP)
        return replace(peak, probes=probes)

    def next_rate(
        self, curves: Sequence[Curve], ceiling: float, may_win: Callable[[float], bool]
    ) -> float | None:
        """`curves` have all ended. No rate is above `ceiling`, or one that `may_win` rules out."""
        rates = (lr for lr in self._wanted(curves) if lr <= ceiling)
        return next(filter(may_win, rates), None)

    def _wanted(self, curves: Sequence[Curve]) -> Iterator[float]:
        profile, (low, high) = rate_profile(curves), score_range(curves)
        scores = [point.score for point in profile if point.is_measured and point.score is not None]
        if not scores:
            # Every rate has diverged, collapsed or missed a floor, and a lower one may not.
            if any(curve.state == "diverged" for curve in curves):
                yield from self._beyond(profile[0].lr, -_step(self.spacing))
        elif is_flat(curves):
            # If nothing has scored at all, the whole range may be too low, or too high.
            if max(-low, high) < _NOTHING:
                yield from (lr for lr in self.probes if not profile[0].lr <= lr <= profile[-1].lr)
        else:
            best = max(scores)
            tolerance = max(TOLERANCE * (high - low), RESOLUTION * abs(best))
            close, second = _hopeful(profile, best, high - low)
            goal, hopeful = best + tolerance, close | second
            level = _level_gaps(profile, tolerance)
            yield from self._bracketing(profile, hopeful, level)
            gaps = {place for point in hopeful for place in (point - 1, point)} - level
            yield from self._refining(profile, goal, gaps, high - low)
            yield from self._looking_at(profile, second)
            yield from self._below_passed_peaks(profile, curves, close, goal)
            for place in sorted(close, key=lambda place: -_score(profile[place])):
                yield from self._beside_a_sharp_peak(profile, place, high - low)

    def _bracketing(
        self, profile: Sequence[RateScore], hopeful: set[int], level: set[int]
    ) -> Iterator[float]:
        step, last = _step(self.spacing), len(profile) - 1
        for end, inner, direction in ((last, last - 1, step), (0, 1, -step)):
            score, inside = profile[end].score, profile[max(0, min(inner, last))].score
            is_rising = score is not None and (inside is None or score > inside or not last)
            if end in hopeful and is_rising and min(end, inner) not in level:
                yield from self._beyond(profile[end].lr, direction)

    def _refining(
        self, profile: Sequence[RateScore], goal: float, places: set[int], size: float
    ) -> Iterator[float]:
        """The rates that may reach `goal`: the most promising gap's first, from its middle out."""
        gaps = []
        for place in sorted(places):
            if 0 <= place < len(profile) - 1:
                left, right = profile[place : place + 2]
                bounds = {
                    lr: _upper_bound(profile, place, math.log2(lr), size)
                    for lr in self._between(left.lr, right.lr)
                }
                if able := [lr for lr, bound in bounds.items() if bound > goal]:
                    able.sort(key=lambda lr: round(abs(2 * math.log2(lr) - left.x - right.x), 2))
                    gaps.append((max(bounds.values()), able))
        for _, able in sorted(gaps, reverse=True):
            yield from able

    def _looking_at(self, profile: Sequence[RateScore], places: set[int]) -> Iterator[float]:
        """A second peak's flanks say little of its height, so its wide gaps are halved anyway."""
        for place in places:
            top, others = profile[place], profile[max(0, place - 1) : place + 2]
            other = max((p for p in others if p is not top), key=_score)
            left, right = sorted((top, other))
            if right.x - left.x > _WIDE_GAP:
                inside = self._between(left.lr, right.lr)
                yield from inside[(len(inside) - 1) // 2 :][:1]

    def _below_passed_peaks(
        self, profile: Sequence[RateScore], curves: Sequence[Curve], close: set[int], goal: float
    ) -> Iterator[float]:
        """A lower rate may end at a score that a good trial, or the slowest, passed on its way."""
        passed = {c.lr for c in curves if any(point.score > goal for point in c.points[:-1])}
        for place in sorted(close | {0}):
            if (lr := profile[place].lr) not in passed:
                continue
            if place:
                inside = self._between(profile[place - 1].lr, lr)
                yield from inside[len(inside) // 2 :][:1]
            else:
                yield from self._beyond(lr, -_step(self.spacing))

    def _beside_a_sharp_peak(
        self, profile: Sequence[RateScore], place: int, size: float
    ) -> Iterator[float]:
        """Where the score falls steeply, no bound is trusted: the top's neighbours run."""
        top, below, above = profile[place], profile[:place][-1:], profile[place + 1 :][:1]
        if any(_score(p) > _score(top) for p in (*below, *above)):
            return
        falls = (p for p in (*below, *above) if p.is_measured and p.score is not None)
        if any(_score(top) - _score(p) > STEEP * size * abs(p.x - top.x) for p in falls):
            yield from (lr for p in below for lr in self._between(p.lr, top.lr)[-1:])
            yield from (lr for p in above for lr in self._between(top.lr, p.lr)[:1])

    def _between(self, low: float, high: float) -> Sequence[float]:
        first = bisect_right(self.rates, low * _SAME_RATE)
        return self.rates[first : bisect_left(self.rates, high / _SAME_RATE)]

    def _beyond(self, lr: float, doublings: float) -> Sequence[float]:
        """The furthest rate within so many doublings of `lr`, or else the nearest beyond that."""
        outside = self._between(lr, math.inf) if doublings > 0 else self._between(0, lr)[::-1]
        within = [r for r in outside if abs(math.log2(r / lr)) <= abs(doublings) + 0.05]
        return within[-1:] or outside[:1]


def _step(spacing: float) -> float:
    """In doublings, how far one step beyond the range goes."""
    return min(max(spacing, 1), 2)


def _score(point: RateScore) -> float:
    return -math.inf if point.score is None else point.score


def _level_gaps(profile: Sequence[RateScore], tolerance: float) -> set[int]:
    """The gaps, by their lower ends, among three measured rates in a row that score alike."""
    gaps: set[int] = set()
    for place in range(len(profile) - 2):
        scores = [_score(point) for point in profile[place : place + 3] if point.is_measured]
        if len(scores) == 3 and max(scores) - min(scores) <= tolerance / 2:
            gaps |= {place, place + 1}
    return gaps


def _hopeful(profile: Sequence[RateScore], best: float, size: float) -> tuple[set[int], set[int]]:
    """The places of the rates that are close to the best, and of the top of a second peak."""
    scores = list(map(_score, profile))
    close = {i for i, p in enumerate(profile) if p.is_measured and scores[i] >= best - CLOSE * size}
    top = max(close, key=scores.__getitem__)
    separate = []
    for side in (range(top, -1, -1), range(top, len(profile))):
        valley = best
        for place in side:
            valley = min(valley, scores[place])
            if scores[place] > max(valley + CLOSE * size, best - size / 2):
                separate.append(place)
    return close, set(sorted(separate, key=scores.__getitem__)[-1:])


def _upper_bound(profile: Sequence[RateScore], place: int, x: float, size: float) -> float:
    """The most that a concave curve can score at `x`, between the rate at `place` and the next.

    It lies under the line through the two rates on either side of the gap. A line that passes below
    the gap's other end shows that the curve is not concave there, and is left out. So is one from
    a faster trial's estimate, since no curve shows where that trial would have ended.
    """
    left, right = profile[place : place + 2]
    before, after = profile[max(0, place - 1)], profile[min(place + 2, len(profile) - 1)]
    lines = []
    for outer, near, far in ((before, left, right), (after, right, left)):
        if outer is near or outer.score is None or near.score is None:
            continue
        is_on_tail = near.score < _score(far) - FLANK * size
        is_guessed = outer is after and near.is_measured and not outer.is_measured
        slope = (near.score - outer.score) / (near.x - outer.x)
        if not (is_on_tail or is_guessed) and near.score + slope * (far.x - near.x) >= _score(far):
            lines.append(near.score + slope * (x - near.x))
    higher = max(point.score for point in (left, right) if point.score is not None)
    distance = min(x - left.x, right.x - x)
    bound = min(lines, default=higher + SLOPE * size * distance)
    return bound + NOISE * size * distance**0.5
