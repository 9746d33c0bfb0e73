"""Which of a cell's trials can still win, by their forecasts."""

import math
from collections.abc import Sequence
from functools import cached_property

from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.forecast import CommonCurve, largest_gains, own_trend, with_gain

MARGIN = 0.03
"""The benefit of the doubt that a close rival gets, as a share of the cell's range of scores."""
CLOSE = 2.0
"""Rates within this factor of the leader's are close rivals, as are the two next to it."""
TIE = 0.01
"""A cell whose scores all lie within this share of their size has shown nothing but noise."""


class Outlook:
    """`curves` holds every rate of the cell, begun or not."""

    def __init__(self, curves: Sequence[Curve], rates_alone: bool) -> None:
        self._curves = curves
        scores = [point.score for curve in curves for point in curve.points] or [0.0]
        low, high = min(scores), max(scores)
        self._margin = MARGIN * (high - low)
        self._flat = high - low <= TIE * max(high, -low)
        summed = all(curve.lr and curve.final_lr_sum for curve in curves if curve.points)
        self._coincide = rates_alone and summed
        self.common = CommonCurve(curves if self._coincide else ())
        self.bar, self.leader = -math.inf, None
        """The best final score, reached or expected, and whose it is."""
        for curve in curves:
            if curve.state == "completed":
                score = curve.points[-1].score
            elif curve.state in ("pending", "running") and self.common.covers(curve):
                score = self.common.expected(curve)
            else:
                continue
            if score > self.bar:
                self.bar, self.leader = score, curve

    def can_win(self, curve: Curve) -> bool:
        return curve is self.leader or self.forecast(curve) >= self.bar

    def forecast(self, curve: Curve) -> float:
        """A hopeful final score: stopping the winner costs more than running a loser."""
        if self._flat or self.leader is None:
            return math.inf
        if not self._coincide:
            return with_gain(curve, self._gains, unknown=math.inf) + self._margin
        best = self.common.best_ahead(curve)
        if not self._close[0] <= curve.lr <= self._close[1]:
            return best
        # Near the top the curves part, so there a trial must also lose on its own showing.
        like_leader = with_gain(curve, largest_gains([self.leader]), unknown=-math.inf)
        return max(best, own_trend(curve), like_leader) + self._margin

    @cached_property
    def _gains(self) -> dict[int, float]:
        return largest_gains(self._curves)

    @cached_property
    def _close(self) -> tuple[float, float]:
        assert self.leader
        lr, rates = self.leader.lr, [curve.lr for curve in self._curves]
        below = max((rate for rate in rates if rate < lr), default=lr)
        above = min((rate for rate in rates if rate > lr), default=lr)
        return min(below, lr / CLOSE), max(above, lr * CLOSE)
