"""A cell's final score as a function of its learning rate, as far as its trials show it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve


class RateScore(NamedTuple):
    """The final score at one rate."""

    lr: float
    score: float | None
    """None if the rate cannot win, or nothing is known of it."""
    is_measured: bool
    """False for an estimate, from a trial that has not run to its end."""

    @property
    def x(self) -> float:
        """The rate in doublings."""
        return math.log2(self.lr)


def rate_profile(curves: Sequence[Curve]) -> list[RateScore]:
    """A score for each rate, rising. No estimate is above the best measured score."""
    best = max((curve.final for curve in curves if curve.state == "completed"), default=math.inf)
    common = CommonCurve([curve for curve in curves if curve.final_lr_sum])
    by_rate = {}
    for curve in sorted(curves, key=lambda curve: len(curve.points)):
        score = None
        if curve.state == "completed":
            score = curve.final
        elif curve.state not in ("diverged", "failed") and common.covers(curve):
            # A score that has not fallen is unlikely to end lower.
            own = [point.score for point in curve.points]
            kept = own[-1:] if own == sorted(own) else []
            score = min(best, max([common.expected(curve), *kept]))
        if curve.lr:
            by_rate[curve.lr] = RateScore(curve.lr, score, curve.state == "completed")
    return sorted(by_rate.values())
