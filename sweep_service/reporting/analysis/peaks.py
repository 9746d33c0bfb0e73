"""The shape of a cell's score around its winning rate: how wide it is, and what it may hide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweep_service.scheduling.search.profile import RateScore

WIDTH_SHARE = 0.05
"""Within a peak, no score is further below the winner's than this share of the cell's scale."""
_LEAST_SHARE, _LOG_2 = 0.01, math.log(2)


@dataclass(frozen=True)
class Peak:
    """The fields are keys of `report.json`."""

    low: float
    high: float
    """The rates between which the score stays near the winner's."""
    open_ends: tuple[str, ...]
    """Which of `low` and `high` is the last rate tried, so that the peak may be wider."""
    step: float
    """The ratio between the winning rate and the further of its two neighbours."""
    gain: float
    """The most that a rate between those neighbours could score above the winner."""

    @property
    def width(self) -> float:
        return self.high / self.low


def find_peak(profile: Sequence[RateScore], lr: float, scale: float) -> Peak | None:
    """The peak around the winning rate `lr`. None if no other rate was tried."""
    place = next((i for i, point in enumerate(profile) if point.lr == lr), None)
    if place is None or len(profile) < 2 or (top := profile[place].score) is None:
        return None
    below, above = profile[place::-1], profile[place:]
    ends = {
        "low": _crossing(below, top - WIDTH_SHARE * scale),
        "high": _crossing(above, top - WIDTH_SHARE * scale),
    }
    neighbours = (side[1] for side in (below, above) if len(side) > 1)
    return Peak(
        low=ends["low"] or profile[0].lr,
        high=ends["high"] or profile[-1].lr,
        open_ends=tuple(name for name, end in ends.items() if not end),
        step=2 ** max(abs(point.x - profile[place].x) for point in neighbours),
        gain=_gain(below, above, top, scale),
    )


def _crossing(side: Sequence[RateScore], level: float) -> float | None:
    """Where the score first falls below `level`, going out from the winner. None if it does not."""
    for inner, outer in pairwise(side):
        if outer.score is None or inner.score is None:
            return inner.lr
        if outer.score < level:
            share = (inner.score - level) / (inner.score - outer.score)
            return inner.lr * math.pow(outer.lr / inner.lr, share)
        if outer.lr > inner.lr and not outer.is_measured:
            return inner.lr  # No curve shows where a faster trial would have ended.
    return None


def _gain(
    below: Sequence[RateScore], above: Sequence[RateScore], top: float, scale: float
) -> float:
    """The most that a curve whose logarithm is concave can add, up to `scale`.

    A bell is such a curve, and so is any concave one. Scores count from `scale` below the winner's.
    """

    def logarithm(point: RateScore) -> RateScore:
        if point.score is None:
            return point
        return point._replace(score=math.log(max(1 + (point.score - top) / scale, _LEAST_SHARE)))

    if not scale:
        return 0.0
    low, high = ([logarithm(point) for point in side[:3]] for side in (below, above))
    return scale * math.expm1(min(max(_gain_in_gap(low, high), _gain_in_gap(high, low)), _LOG_2))


def _gain_in_gap(side: Sequence[RateScore], other_side: Sequence[RateScore]) -> float:
    """How far a concave curve can rise between the winner and its neighbour on `side`.

    Both sides start at the winner. The curve lies under the line that comes up to the winner from
    the other side, and under the line that comes up to the neighbour from beyond it. Where the
    scores are not concave, it is taken to be no steeper than it is across the gap.
    """
    if not (rise := _rise(other_side)):
        # With nothing known behind the winner, only the slope beyond the neighbour is left.
        return max(0.0, _reach(side))
    gap = abs((side if len(side) > 1 else other_side)[1].x - side[0].x)
    rise, fall, reach = max(0.0, rise), _rise(side[1:]), _reach(side)
    if fall is None:
        return rise * gap
    if fall <= 0 or reach < 0:
        return min(rise, abs(_rise(side) or 0.0)) * gap
    return rise * min(gap, reach / (rise + fall))


def _rise(points: Sequence[RateScore]) -> float | None:
    """The score gained per doubling, from the second of the points to the first."""
    if len(points) < 2 or points[0].score is None or points[1].score is None:
        return None
    return (points[0].score - points[1].score) / abs(points[0].x - points[1].x)


def _reach(side: Sequence[RateScore]) -> float:
    """How far above the winner the line from beyond its neighbour passes; 0 without such a line."""
    if not (fall := _rise(side[1:])) or side[0].score is None or side[1].score is None:
        return 0.0
    return side[1].score + fall * abs(side[1].x - side[0].x) - side[0].score
