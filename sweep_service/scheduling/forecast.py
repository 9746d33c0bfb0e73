"""What a cell's curves so far say about a trial's final score."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

from sweep_service.scheduling.curves import Curve


class CommonCurve:
    """The score against `lr_sum`, along which trials of different rates roughly coincide.

    Each stretch comes from the slowest trial that got there, as the trials that have yet to get
    there are slower still, and most like it.
    """

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._sums: list[float] = []
        self._scores: list[float] = []
        self._sum_per_rate = reach = 0.0
        for curve in sorted(curves, key=attrgetter("lr")):
            if curve.points and curve.points[-1].lr_sum > reach:
                self._sum_per_rate = curve.final_lr_sum / curve.lr
                for _, lr_sum, score in curve.points:
                    if lr_sum > reach:
                        self._sums.append(reach := lr_sum)
                        self._scores.append(score)
        self._best_so_far = list(accumulate(self._scores, max))

    def covers(self, curve: Curve) -> bool:
        """Whether any score was taken at or before the trial's end."""
        return bool(self._sums) and self._sums[0] <= self._end(curve)

    def expected(self, curve: Curve) -> float:
        """The score at the trial's end, or the furthest known if no trial has got there."""
        end = self._end(curve)
        after = bisect_left(self._sums, end)
        if not 0 < after < len(self._sums):
            return self._scores[min(after, len(self._sums) - 1)]
        low, high = self._sums[after - 1], self._sums[after]
        share = math.log(end / low) / math.log(high / low)
        return self._scores[after - 1] + share * (self._scores[after] - self._scores[after - 1])

    def best_ahead(self, curve: Curve) -> float:
        """The best score on the stretch that the trial has left; infinite if nothing is known.

        Not the score at its end, because a slower trial can hold a peak that a faster one lost.
        """
        if not self.covers(curve):
            return math.inf
        end = self._end(curve)
        last = bisect_right(self._sums, end)
        at_end = self.expected(curve) if end <= self._sums[-1] else own_trend(curve)
        if not curve.points:
            return max(at_end, self._best_so_far[last - 1])
        now = curve.points[-1]
        ahead = self._scores[bisect_right(self._sums, now.lr_sum) : last]
        return max(at_end, now.score, *ahead)

    def next_after(self, curve: Curve) -> float:
        """The first score at or past the trial's end: interpolating up to it would cut a peak."""
        after = bisect_left(self._sums, self._end(curve))
        return self._scores[after] if after < len(self._sums) else -math.inf

    def _end(self, curve: Curve) -> float:
        return curve.final_lr_sum or curve.lr * self._sum_per_rate


def own_trend(curve: Curve) -> float:
    """The trial's last rise, continued to its end on a log scale; infinite if it has shown none."""
    if len(curve.points) < 2 or not 0 < curve.points[-2].lr_sum < curve.points[-1].lr_sum:
        return math.inf
    before, now = curve.points[-2:]
    spans = math.log(curve.final_lr_sum / now.lr_sum) / math.log(now.lr_sum / before.lr_sum)
    return now.score + spans * max(0.0, now.score - before.score)


def may_be_a_dip(curve: Curve) -> bool:
    """Whether the score has just begun to fall. It takes a second fall to tell a collapse."""
    falls = [after.score < before.score for before, after in pairwise(curve.points[-3:])]
    return falls in ([True], [False, True])


def largest_gains(curves: Sequence[Curve]) -> dict[int, float]:
    """For each scored unit, the most that a completed trial went on to gain after it."""
    gains: dict[int, float] = {}
    for curve in curves:
        if curve.state == "completed":
            for done, _, score in curve.points:
                gains[done] = max(gains.get(done, 0.0), curve.points[-1].score - score)
    return gains


def with_gain(curve: Curve, gains: Mapping[int, float], unknown: float) -> float:
    """The trial's latest score, plus the gain that was made from the same unit on."""
    if not curve.points:
        return unknown
    return curve.points[-1].score + gains.get(curve.points[-1].done, unknown)
