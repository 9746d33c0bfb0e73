"""What a cell's curves so far say about a trial's final score."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from sweep_service.scheduling.curves import Curve


class CommonCurve:
    """A cell's score as a function of `lr_sum`, pieced together from all of its trials.

    `lr_sum` is the sum of the learning rates of all steps so far. Trials of different rates score
    about the same at the same `lr_sum`: one epoch at 4e-5 is much like four at 1e-5.

    Each stretch of the curve comes from the slowest trial that got there, since the trials that
    have yet to get there are slower still, and most like that one. Between two scores, the curve is
    linear in log(`lr_sum`).
    """

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._sums: list[float] = []
        self._scores: list[float] = []
        self._sum_per_rate = reach = 0.0
        for curve in sorted(curves, key=lambda curve: curve.lr):
            if curve.points and curve.points[-1].lr_sum > reach:
                self._sum_per_rate = curve.final_lr_sum / curve.lr
                for _, lr_sum, score in curve.points:
                    if lr_sum > reach:
                        self._sums.append(reach := lr_sum)
                        self._scores.append(score)
        self._best_so_far = list(accumulate(self._scores, max))

    def covers(self, curve: Curve) -> bool:
        """Whether any score was taken at or before the trial's end."""
        return bool(self._sums) and self._sums[0] <= self._final_lr_sum(curve)

    def expected(self, curve: Curve) -> float:
        """The score at the trial's end, or the furthest known if no trial has got there."""
        end = self._final_lr_sum(curve)
        after = bisect_left(self._sums, end)
        if not 0 < after < len(self._sums):
            return self._scores[min(after, len(self._sums) - 1)]
        low, high = self._sums[after - 1], self._sums[after]
        share = math.log(end / low) / math.log(high / low)
        return self._scores[after - 1] + share * (self._scores[after] - self._scores[after - 1])

    def best_ahead(self, curve: Curve) -> float:
        """The best score on the stretch that the trial has left; infinite if nothing is known.

        The score at its end would be too low, since a slow trial can keep a peak that a faster one
        passed through.
        """
        if not self.covers(curve):
            return math.inf
        end = self._final_lr_sum(curve)
        last = bisect_right(self._sums, end)
        at_end = self.expected(curve) if end <= self._sums[-1] else extrapolate_trend(curve)
        if not curve.points:
            return max(at_end, self._best_so_far[last - 1])
        latest = curve.points[-1]
        ahead = self._scores[bisect_right(self._sums, latest.lr_sum) : last]
        return max(at_end, latest.score, *ahead)

    def next_after(self, curve: Curve) -> float:
        """The first score at or past the trial's end, where interpolation might miss a peak."""
        after = bisect_left(self._sums, self._final_lr_sum(curve))
        return self._scores[after] if after < len(self._sums) else -math.inf

    def between(self, one: Curve, other: Curve) -> list[float]:
        """The scores between two trials' ends."""
        low, high = sorted(map(self._final_lr_sum, (one, other)))
        return self._scores[bisect_right(self._sums, low) : bisect_left(self._sums, high)]

    def _final_lr_sum(self, curve: Curve) -> float:
        return curve.final_lr_sum or curve.lr * self._sum_per_rate


def extrapolate_trend(curve: Curve) -> float:
    """The final score if the trial's last rise goes on, linearly in log(`lr_sum`).

    A fall is not continued. With fewer than two scores the trend is unknown, and so infinite.
    """
    if len(curve.points) < 2 or not 0 < curve.points[-2].lr_sum < curve.points[-1].lr_sum:
        return math.inf
    before, latest = curve.points[-2:]
    spans = math.log(curve.final_lr_sum / latest.lr_sum) / math.log(latest.lr_sum / before.lr_sum)
    return latest.score + spans * max(0.0, latest.score - before.score)
