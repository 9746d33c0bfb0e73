"""Forecasts for a peak search, whose rates lie close together around the best."""

import math
from collections.abc import Sequence
from itertools import pairwise

from sweep_service.scheduling.curves import CLOSE, Curve, score_range
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve, extrapolate_trend

# Shares of the range of the cell's scores.
POOR = 0.6
"""Until a trial has completed, one goes on only if it may get this far up the range."""
FALL = 0.03
"""A trial has fallen once it is this far below its best score."""
MARGIN = 0.01
"""The benefit of the doubt that a close rival gets."""
BIAS = 0.1
"""What a rate may gain over a faster trial's curve, for each doubling between them."""
SECOND_PEAK = 0.15
"""What a separate peak may have above the scores that were taken on it."""

REACH = 1.3
"""A rate within this many doublings of a completed trial is that trial's close rival."""
WARM_UP = 0.2
"""The share of its epochs before which a close rival is not judged."""
RECOVERY = 0.4
"""The share of its epochs that a fast trial may need to recover from its warm-up."""


class PeakForecast:
    """An optimistic final score for each trial of a cell, and the score that it has to reach.

    Faster trials show where slower ones will end, but tend to understate it: a high rate can wreck
    the model in its first epochs and then recover. So a rate far from the completed trials is
    judged on the common curve alone, and a close rival has to show its own scores too.
    """

    def __init__(self, curves: Sequence[Curve], total: int, finalists: int) -> None:
        self._total, self.common = total, CommonCurve(curves)
        low, high = score_range(curves)
        self._range, self._highest = high - low, max(curve.lr for curve in curves)
        completed = [curve for curve in curves if curve.state == "completed"]
        self._completed = sorted(completed, key=lambda curve: curve.lr)
        ranked = sorted(completed, key=lambda curve: -curve.final)[finalists - 1 :]
        self.leader = ranked[0] if ranked else None
        """The last of the best `finalists` completed trials."""
        self.cutoff = self.leader.final if self.leader else low + POOR * self._range

    def can_win(self, curve: Curve) -> bool:
        """A tie goes to the lower rate."""
        if self.leader and curve.lr > self.leader.lr:
            return self.forecast(curve) > self.cutoff
        return self.forecast(curve) >= self.cutoff

    def has_fallen(self, curve: Curve) -> bool:
        scores = [point.score for point in curve.points]
        is_falling = len(scores) > 1 and scores[-1] < scores[-2]
        return is_falling and max(scores) - scores[-1] > FALL * self._range

    def forecast(self, curve: Curve) -> float:
        slower = next((c for c in reversed(self._completed) if c.lr < curve.lr), None)
        faster = next((c for c in self._completed if c.lr > curve.lr), None)
        estimates = [self._from_common_curve(curve)]
        if slower and self._is_rival(curve, slower) and self._keeps_its_peak(slower):
            estimates.append(self._above(curve, slower))
        if faster and self._is_rival(curve, faster):
            estimates.append(self._below(curve, faster))
        if curve.points and curve.lr == self._highest and not self.has_fallen(curve):
            estimates.append(self._at_top_of_range(curve))
        return max(estimates)

    def _from_common_curve(self, curve: Curve) -> float:
        is_separate = self._is_past_a_valley(curve)
        if self.has_fallen(curve) and not is_separate:
            return curve.points[-1].score
        return self.common.best_ahead(curve) + SECOND_PEAK * self._range * is_separate

    def _at_top_of_range(self, curve: Curve) -> float:
        """Only the highest rate can show a second peak above the first, or one beyond the range."""
        *earlier, latest = curve.points
        is_rising = bool(earlier) and latest.score - earlier[-1].score > FALL * self._range
        if is_rising and latest.done < RECOVERY * self._total:
            return math.inf
        return latest.score + CLOSE * self._range

    def _is_rival(self, curve: Curve, completed: Curve) -> bool:
        is_near = abs(math.log2(curve.lr / completed.lr)) <= REACH
        return is_near and completed.final >= self.cutoff - CLOSE * self._range

    def _keeps_its_peak(self, completed: Curve) -> bool:
        """If not, it was already too fast, and a faster rate will be no better."""
        best = max(point.score for point in completed.points)
        return best - completed.points[-1].score < CLOSE * self._range

    def _above(self, curve: Curve, slower: Curve) -> float:
        """For a rate just above a good one: its own trend, or a gain like the slower trial's."""
        if not curve.points or curve.points[-1].done < RECOVERY * self._total:
            return math.inf
        latest, margin = curve.points[-1], MARGIN * self._range
        if self.has_fallen(curve):
            return latest.score + margin
        return max(extrapolate_trend(curve), latest.score + _gain_since(slower, curve)) + margin

    def _below(self, curve: Curve, faster: Curve) -> float:
        """For a rate just below a good one: that trial's curve, or a gain like that trial's."""
        if not curve.points or curve.points[-1].done < WARM_UP * self._total:
            return math.inf
        latest = curve.points[-1]
        if self.has_fallen(curve):
            return math.inf if latest.done < RECOVERY * self._total else latest.score
        # The common curve can step over a sharp peak that one of these trials was scored on.
        near = [c for c in self._completed if 0 < math.log2(c.lr / curve.lr) <= REACH]
        paths = [self.common, *(path for c in near if (path := CommonCurve([c])).covers(curve))]
        doubt = BIAS * math.log2(faster.lr / curve.lr) * (1 - latest.done / self._total) + MARGIN
        on_curve = max(path.best_ahead(curve) for path in paths) + doubt * self._range
        if latest.lr_sum >= faster.points[0].lr_sum:
            there = CommonCurve([faster]).expected(Curve(curve.lr, latest.lr_sum))
            on_curve += max(0.0, latest.score - there)
        return max(on_curve, latest.score + _gain_since(faster, curve))

    def _is_past_a_valley(self, curve: Curve) -> bool:
        """Whether the common curve dips between this rate's end and the leader's."""
        if not (self.leader and self.common.covers(curve)):
            return False
        own = () if self.has_fallen(curve) else curve.points[-1:]
        end = max([self.common.expected(curve), *(point.score for point in own)])
        floor = min(end, self.cutoff) - CLOSE * self._range
        return any(score < floor for score in self.common.between(curve, self.leader))


def _gain_since(completed: Curve, curve: Curve) -> float:
    """What a completed trial went on to gain, from the rung that another trial has reached."""
    same_rung = (point for point in completed.points if point.done >= curve.points[-1].done)
    return completed.points[-1].score - next(same_rung, completed.points[-1]).score


def scores_move(curves: Sequence[Curve]) -> bool:
    """Whether any trial's score has changed as it trained. If not, no curve says where one ends."""
    return any(a.score != b.score for curve in curves for a, b in pairwise(curve.points))
