"""The forecast rule as a peak search uses it."""

from collections.abc import Sequence

from sweep_service.scheduling.curves import Curve, is_flat
from sweep_service.scheduling.pruning.forecast.peak_forecast import PeakForecast, scores_move
from sweep_service.scheduling.pruning.forecast.pruner import ForecastPruner, covers_slowest_rate


class PeakPruner(ForecastPruner):
    """Gets one good trial to its end cheaply, and then judges its neighbours with care.

    A grid has to keep its best rate, so its rule doubts every forecast near the leader. A peak
    search can climb from any good rate, so this rule pauses freely, and gives the trials next to a
    good one their second chance. `PeakForecast` makes the forecasts.

    - Until a trial has completed, one is paused if its score falls or promises little.
    - After that, one is paused if its forecast is below the best final score.
    - In a flat cell, only the highest and the lowest rate run past their first rung.

    Trials that report no `lr_sum` are judged as in a grid.
    """

    def next_rate(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        if not (forecasts := self._forecasts(curves)):
            return super().next_rate(waiting, curves)
        waiting = self._ready_rates(waiting, curves)
        if not _shows_every_rate(forecasts, curves):
            return next(iter(waiting), None)
        # A trial that has got this far may be the first to complete, and rule the others out.
        if not forecasts.leader and any(c.state == "running" and len(c.points) > 1 for c in curves):
            return None
        return next(filter(forecasts.can_win, waiting), None)

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        if not (forecasts := self._forecasts(curves)):
            return super().stop_reason(curve, curves)
        if not curve.points and not _shows_every_rate(forecasts, curves):
            return None
        if is_flat(curves):
            if _is_outermost(curve, curves) or not forecasts.leader:
                return None
            return f"{self._describe_latest(curve)}, like every score so far"
        if forecasts.leader:
            return (
                None if forecasts.can_win(curve) else self._describe_stop(curve, forecasts.leader)
            )
        is_alone = bool(curve.points) and all(c is curve or not c.points for c in curves)
        if is_alone or forecasts.has_fallen(curve) or not forecasts.can_win(curve):
            own = self._describe_latest(curve)
            return f"{own}; paused in favour of other rates"
        return None

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        if not (forecasts := self._forecasts(curves)):
            return super().second_chance(pruned, curves)
        if not forecasts.leader:
            best = max((point.score for curve in curves for point in curve.points), default=0.0)

            def promise(curve: Curve) -> tuple[bool, float, float]:
                fallen = forecasts.has_fallen(curve)
                return not fallen, min(forecasts.forecast(curve), best), curve.lr

            return max(pruned, key=promise, default=None)
        if is_flat(curves):
            return None
        able = filter(forecasts.can_win, pruned)
        return max(able, key=lambda curve: (forecasts.forecast(curve), -curve.lr), default=None)

    def may_go_on(self, curve: Curve, curves: Sequence[Curve]) -> bool:
        """A trial that was paused before it could recover is the likeliest to go on."""
        if not (forecasts := self._forecasts(curves)):
            return super().may_go_on(curve, curves)
        return not forecasts.leader or (len(curve.points) > 1 and not forecasts.has_fallen(curve))

    def _forecasts(self, curves: Sequence[Curve]) -> PeakForecast | None:
        if not all(curve.final_lr_sum for curve in curves if curve.points):
            return None
        return PeakForecast(curves, self.cell.total, self.search.confirm_top)


def _shows_every_rate(forecasts: PeakForecast, curves: Sequence[Curve]) -> bool:
    """Whether the scores so far can rule out a rate that has not started."""
    is_informative = scores_move(curves) and not is_flat(curves)
    return is_informative and covers_slowest_rate(forecasts.common, curves)


def _is_outermost(curve: Curve, curves: Sequence[Curve]) -> bool:
    rates = [other.lr for other in curves]
    return curve.lr in (min(rates), max(rates))
