"""Which of a cell's trials can still be a finalist, by their forecasts."""

import heapq
import math
from collections.abc import Sequence
from functools import cached_property

from search_spaces.search import Search
from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.forecast import (
    CommonCurve,
    largest_gains,
    may_be_a_dip,
    own_trend,
    with_gain,
)

MARGIN = 0.03
"""The benefit of the doubt that a close rival gets, as a share of the cell's range of scores."""
CLOSE = 2.0
"""Rates within this factor of a leader's are close rivals, as are the two next to it."""
TIE = 0.01
"""A cell whose scores all lie within this share of their size has shown nothing but noise."""


class Outlook:
    """`curves` holds every rate of the cell, begun or not."""

    def __init__(self, curves: Sequence[Curve], search: Search) -> None:
        self._curves = curves
        scores = [point.score for curve in curves for point in curve.points] or [0.0]
        low, high = min(scores), max(scores)
        self._margin = MARGIN * (high - low)
        self._flat = high - low <= TIE * max(high, -low)
        summed = all(curve.lr and curve.final_lr_sum for curve in curves if curve.points)
        self._coincide = summed and not search.space
        self.common = CommonCurve(curves if self._coincide else ())
        # Keyed so that a point which Optuna drew twice counts once.
        finals = {
            (self._final(curve), curve.lr): curve
            for curve in curves
            if curve.state == "completed"
            or (curve.state in ("pending", "running") and self.common.covers(curve))
        }
        top = heapq.nlargest(search.confirm_top, finals)
        self.leaders = [finals[key] for key in top] if len(top) == search.confirm_top else []
        """The would-be finalists, best first; none while there are too few to stop anything."""
        self.bar = top[-1][0] if self.leaders else -math.inf
        """The last leader's final score, reached or expected."""

    def can_win(self, curve: Curve) -> bool:
        return self.forecast(curve) >= self.bar or any(curve is each for each in self.leaders)

    def forecast(self, curve: Curve) -> float:
        """A hopeful final score: stopping the winner costs more than running a loser."""
        if self._flat or not self.leaders:
            return math.inf
        if not self._coincide:
            return with_gain(curve, self._gains, unknown=math.inf) + self._margin
        best = self.common.best_ahead(curve)
        if not self._close[0] <= curve.lr <= self._close[1]:
            return best
        # Near the top the curves part, so there a trial must also lose on its own showing.
        if may_be_a_dip(curve):
            return math.inf
        like_leader = with_gain(curve, largest_gains(self.leaders), unknown=-math.inf)
        return (
            max(best, self.common.next_after(curve), own_trend(curve), like_leader) + self._margin
        )

    def _final(self, curve: Curve) -> float:
        return curve.points[-1].score if curve.state == "completed" else self.common.expected(curve)

    @cached_property
    def _gains(self) -> dict[int, float]:
        return largest_gains(self._curves)

    @cached_property
    def _close(self) -> tuple[float, float]:
        low, high = min(c.lr for c in self.leaders), max(c.lr for c in self.leaders)
        below = max((curve.lr for curve in self._curves if curve.lr < low), default=low)
        above = min((curve.lr for curve in self._curves if curve.lr > high), default=high)
        return min(below, low / CLOSE), max(above, high * CLOSE)
