"""The default pruning rule."""

from collections.abc import Sequence

from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.pruning.base import Pruner, furthest_curve
from sweep_service.scheduling.pruning.forecast.cell_forecast import CellForecast
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve

_LOOKAHEAD = 5.0
"""By its second rung a trial has shown where rates this many times slower will end."""


class ForecastPruner(Pruner):
    """Stops a trial once an optimistic forecast of its final score is below the leader's.

    Comparing scores at the same epoch, as ASHA does, favours high learning rates. But trials of
    different rates follow roughly one curve when the score is plotted against `lr_sum`, the sum of
    the learning rates of all steps so far. So the first epochs of a fast trial show where a slow
    one will end. `CommonCurve` is that curve, and `CellForecast` makes the forecasts.

    - High rates run first. A rate waits while a running trial is about to show where it will end.
    - At each rung, a trial stops if its forecast is below the final score, real or expected, of
      the last of the `search.confirm_top` leaders.
    - A rate whose forecast is below that score before it starts never runs.
    - At the end, a pruned trial goes on if the leaders have ended below its forecast.
    """

    def rungs(self) -> tuple[int, ...]:
        return self.search.forecast_rungs(self.cell.total)

    def next_rate(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        waiting = self._ready_rates(waiting, curves)
        forecasts = CellForecast(curves, self.search)
        if not covers_slowest_rate(forecasts.common, curves):
            return next(iter(waiting), None)
        return next(filter(forecasts.can_win, waiting), None)

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        forecasts = CellForecast(curves, self.search)
        has_evidence = curve.points or covers_slowest_rate(forecasts.common, curves)
        if forecasts.can_win(curve) or not has_evidence:
            return None
        return self._describe_stop(curve, forecasts.leaders[-1])

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """A leader may have ended below its forecast, so each pruned trial is compared again."""
        forecasts = CellForecast(curves, self.search)
        if not forecasts.leaders:
            return furthest_curve(pruned)
        return max(filter(forecasts.can_win, pruned), key=forecasts.forecast, default=None)

    def may_go_on(self, curve: Curve, curves: Sequence[Curve]) -> bool:
        """It may while a leader has yet to end, since that can still fall short."""
        leaders = CellForecast(curves, self.search).leaders
        return any(leader.state != "completed" for leader in leaders)

    def _describe_stop(self, curve: Curve, leader: Curve) -> str:
        """Only measured scores are quoted, since a forecast is no bound."""
        own = self._describe_latest(curve)
        rival = f"rate {leader.lr:g}" if leader.lr else "another trial"
        if leader.state == "completed":
            rival += f", which ended at {self._format_score(leader.points[-1].score)}"
        return f"{own}; not expected to beat {rival}"

    def _ready_rates(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> list[Curve]:
        """The waiting rates about which no running trial is soon to tell us more.

        A rate waits until every running trial with more than `_LOOKAHEAD` times its rate has been
        scored twice. The slowest third of the rates also waits until every running trial of the
        other two thirds has been scored once.
        """
        rungs, running = len(self.rungs()), [c for c in curves if c.state == "running"]
        early = (curve.lr for curve in running if len(curve.points) < min(2, rungs))
        floor = max(early, default=0.0) / _LOOKAHEAD
        rates = sorted({curve.lr for curve in curves})
        slow = rates[(len(rates) + 1) // 3]
        if rungs and any(curve.lr >= slow and not curve.points for curve in running):
            floor = max(floor, slow)
        return [curve for curve in waiting if curve.lr >= floor]


def covers_slowest_rate(common: CommonCurve, curves: Sequence[Curve]) -> bool:
    """Whether some score was taken at an `lr_sum` as low as that at which the slowest rate ends.

    Until then the peak may lie before every score so far, so no rate is ruled out unstarted.
    """
    return common.covers(min(curves, key=lambda curve: curve.lr))
