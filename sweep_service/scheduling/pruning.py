"""When to start a rate and when to stop it. Each decision is a pure function of the curves.

`curves` is always the whole cell: its search trials, and the grid's rates that have yet to start.
"""

import math
from collections.abc import Sequence

from sweep_service.scheduling.curves import Curve, signed
from sweep_service.scheduling.outlook import Outlook
from trainables.store.records import CellRecord

_FORECAST_RUNGS = (0.1, 0.2, 0.4, 0.6)
"""Shares of a trial. A later rung would save too little to pay for its scoring."""
_LOOKAHEAD = 5.0
"""By its second rung a trial has shown where rates this many times slower will end."""


class Pruner:
    """Stops nothing, but scores where the other rules would, so that the sweep can be replayed."""

    def __init__(self, cell: CellRecord) -> None:
        self.cell, self.search = cell, cell.settings.search

    def rungs(self) -> tuple[int, ...]:
        """The units, short of the last, after which a trial is scored and judged."""
        return tuple(sorted({*Asha(self.cell).rungs(), *Forecasting(self.cell).rungs()}))

    def next_rate(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """The first of the waiting rates that is worth starting now."""
        return waiting[0]

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        """Why a trial that has just been scored, or is about to start, should stop instead."""
        return None

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """With nothing running, the pruned trial to run again.

        Here, the one that got furthest, if every trial that was kept then diverged.
        """
        if any(curve.state == "completed" for curve in curves):
            return None
        return max(pruned, key=_progress, default=None)

    def _figure(self, score: float) -> str:
        return f"{signed(self.cell, score):.4g}"

    def _standing(self, curve: Curve) -> str:
        now = curve.points[-1]
        return f"{self.cell.metric} {self._figure(now.score)} after {self.cell.unit} {now.done}"


class Asha(Pruner):
    """Asynchronous successive halving (arXiv 1810.05934), in its stopping form."""

    def rungs(self) -> tuple[int, ...]:
        rungs, rung = [], self.search.grace_epochs
        while rung < self.cell.total:
            rungs.append(rung)
            rung *= self.search.reduction_factor
        return tuple(rungs)

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        if not curve.points:
            return None
        now = curve.points[-1]
        rivals = sorted(
            point.score
            for other in curves
            if other is not curve and other.state not in ("diverged", "failed")
            for point in other.points
            if point.done == now.done
        )
        if not rivals:
            return None
        place = (len(rivals) - 1) * (1 - 1 / self.search.reduction_factor)
        low, high = rivals[math.floor(place)], rivals[math.ceil(place)]
        cutoff = low + place % 1 * (high - low)
        if now.score >= cutoff:
            return None
        return f"{self._standing(curve)}, short of the rung's cutoff of {self._figure(cutoff)}"


class Forecasting(Pruner):
    """Stops a trial once a hopeful forecast of its final score falls short of the leader's."""

    def rungs(self) -> tuple[int, ...]:
        total = self.cell.total
        return tuple(sorted({max(1, round(share * total)) for share in _FORECAST_RUNGS} - {total}))

    def next_rate(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        waiting = self._unblocked(waiting, curves)
        outlook = Outlook(curves, self.search)
        if not _is_surveyed(outlook, curves):
            return next(iter(waiting), None)
        return next(filter(outlook.can_win, waiting), None)

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        outlook = Outlook(curves, self.search)
        if outlook.can_win(curve) or not (curve.points or _is_surveyed(outlook, curves)):
            return None
        leader = outlook.leaders[-1]
        return (
            f"{self._standing(curve) if curve.points else 'not started'}; "
            f"forecast to end at {self._figure(outlook.forecast(curve))} at best, while "
            f"{f'rate {leader.lr:g}' if leader.lr else 'another trial'} "
            f"{'ended' if leader.state == 'completed' else 'is forecast to end'} "
            f"at {self._figure(outlook.bar)}"
        )

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """A trial may have lost to a forecast that did not come true, so each is judged again."""
        outlook = Outlook(curves, self.search)
        if not outlook.leaders:
            return max(pruned, key=_progress, default=None)
        return max(filter(outlook.can_win, pruned), key=outlook.forecast, default=None)

    def _unblocked(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> list[Curve]:
        """The rates that no running trial is about to tell us more of."""
        rungs, running = len(self.rungs()), [c for c in curves if c.state == "running"]
        early = (curve.lr for curve in running if len(curve.points) < min(2, rungs))
        floor = max(early, default=0.0) / _LOOKAHEAD
        # The first scores of the faster rates show where the slowest third ends.
        rates = sorted({curve.lr for curve in curves})
        slow = rates[(len(rates) + 1) // 3]
        if rungs and any(curve.lr >= slow and not curve.points for curve in running):
            floor = max(floor, slow)
        return [curve for curve in waiting if curve.lr >= floor]


def _is_surveyed(outlook: Outlook, curves: Sequence[Curve]) -> bool:
    """Until scores reach back to the slowest rate's end, the peak may lie before them all."""
    return outlook.common.covers(min(curves, key=lambda curve: curve.lr))


def _progress(curve: Curve) -> tuple[int, float]:
    return (curve.points[-1].done, curve.points[-1].score) if curve.points else (0, 0.0)


def pruner_for(cell: CellRecord) -> Pruner:
    rule = cell.settings.search.pruning if cell.prunable else "none"
    return {"forecast": Forecasting, "asha": Asha, "none": Pruner}[rule](cell)
