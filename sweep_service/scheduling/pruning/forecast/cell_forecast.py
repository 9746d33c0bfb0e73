"""Forecasts of the final scores of a cell's trials, and which trials can still be finalists."""

import heapq
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from search_spaces.schema.search import Search
from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve, extrapolate_trend

MARGIN = 0.03
"""The benefit of the doubt that a close rival gets, as a share of the cell's range of scores."""
CLOSE = 2.0
"""Rates within this factor of a leader's are close rivals, as are the two next to it."""
TIE = 0.01
"""A cell whose scores all lie within this share of their size has shown nothing but noise."""


class CellForecast:
    """The leaders of a cell, and an optimistic forecast for every other trial.

    The leaders are the `search.confirm_top` trials with the best final scores: the real score of a
    completed trial, or the common curve's at the end of an unfinished one. Any other trial can win
    if its forecast reaches the last leader's score, the `cutoff`. `curves` holds every rate of the
    cell, started or not.
    """

    def __init__(self, curves: Sequence[Curve], search: Search) -> None:
        self._curves = curves
        scores = [point.score for curve in curves for point in curve.points] or [0.0]
        low, high = min(scores), max(scores)
        self._margin = MARGIN * (high - low)
        self._is_flat = high - low <= TIE * max(high, -low)
        has_lr_sums = all(curve.lr and curve.final_lr_sum for curve in curves if curve.points)
        self._has_common_curve = has_lr_sums and not search.space
        self.common = CommonCurve(curves if self._has_common_curve else ())
        # Keyed so that a point which Optuna drew twice counts once.
        finals = {
            (self._final_score(curve), curve.lr): curve
            for curve in curves
            if curve.state == "completed"
            or (curve.state in ("pending", "running") and self.common.covers(curve))
        }
        top = heapq.nlargest(search.confirm_top, finals)
        self.leaders = [finals[key] for key in top] if len(top) == search.confirm_top else []
        """The expected finalists, best first. Empty until there are `confirm_top` of them."""
        self.cutoff = top[-1][0] if self.leaders else -math.inf
        """The last leader's final score, reached or expected."""

    def can_win(self, curve: Curve) -> bool:
        is_leader = any(curve is leader for leader in self.leaders)
        return is_leader or self.forecast(curve) >= self.cutoff

    def forecast(self, curve: Curve) -> float:
        """An optimistic final score, since stopping the winner costs more than running a loser.

        - While there are no leaders, or the cell's scores are all alike, it is infinite.
        - Where trials share no curve, because they differ in more than their rate or report no
          `lr_sum`, it is the latest score, plus the most that a completed trial gained from that
          rung on, plus the margin.
        - For a rate far from the leaders', it is the best that the common curve has ahead of it.
        - For a close rival, it is the highest of four estimates, plus the margin: that one, the
          common curve's next score past its end, its own trend, and a gain like a leader's.
        """
        if self._is_flat or not self.leaders:
            return math.inf
        if not self._has_common_curve:
            return _score_with_gain(curve, self._gains, unknown=math.inf) + self._margin
        best = self.common.best_ahead(curve)
        if not self._close_rates[0] <= curve.lr <= self._close_rates[1]:
            return best
        # Near the peak the trials' curves differ, so a trial's own scores must rule it out too.
        if _may_be_a_dip(curve):
            return math.inf
        like_leader = _score_with_gain(curve, _largest_gains(self.leaders), unknown=-math.inf)
        estimates = best, self.common.next_after(curve), extrapolate_trend(curve), like_leader
        return max(estimates) + self._margin

    def _final_score(self, curve: Curve) -> float:
        return curve.final if curve.state == "completed" else self.common.expected(curve)

    @cached_property
    def _gains(self) -> dict[int, float]:
        return _largest_gains(self._curves)

    @cached_property
    def _close_rates(self) -> tuple[float, float]:
        low, high = min(c.lr for c in self.leaders), max(c.lr for c in self.leaders)
        below = max((curve.lr for curve in self._curves if curve.lr < low), default=low)
        above = min((curve.lr for curve in self._curves if curve.lr > high), default=high)
        return min(below, low / CLOSE), max(above, high * CLOSE)


def _may_be_a_dip(curve: Curve) -> bool:
    """Whether the score has fallen just once. Only a second fall in a row shows a collapse."""
    falls = [after.score < before.score for before, after in pairwise(curve.points[-3:])]
    return falls in ([True], [False, True])


def _largest_gains(curves: Sequence[Curve]) -> dict[int, float]:
    """For each rung, the most that a completed trial gained between it and its end."""
    gains: dict[int, float] = {}
    for curve in curves:
        if curve.state == "completed":
            for done, _, score in curve.points:
                gains[done] = max(gains.get(done, 0.0), curve.points[-1].score - score)
    return gains


def _score_with_gain(curve: Curve, gains: Mapping[int, float], unknown: float) -> float:
    """The trial's latest score plus the gain from that rung on; `unknown` if there is none."""
    if not curve.points:
        return unknown
    return curve.points[-1].score + gains.get(curve.points[-1].done, unknown)
