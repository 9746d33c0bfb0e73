"""The interface of a pruning rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.selection import apply_sign
from trainables.store.records import CellRecord


class Pruner(ABC):
    """Decides, for one cell, when to start a learning rate and when to stop its trial.

    A rule keeps no state. Each decision is a pure function of `curves`, so a resumed sweep and
    `sweep replay` decide as the live sweep did. `curves` is always the whole cell: a curve for each
    search trial, and an empty one for each rate of the grid that has yet to start. Higher scores
    are better, whatever the direction of the metric.

    A rule that stops every trial which trails another at half time:

        class HalfTimePruner(Pruner):
            def rungs(self):
                return (self.cell.total // 2,)

            def stop_reason(self, curve, curves):
                scores = [other.points[0].score for other in curves if other.points]
                if curve.points and curve.points[0].score < max(scores):
                    return f"{self._describe_latest(curve)}, behind another trial"
                return None
    """

    stops_trials = True
    """False for a rule whose rungs only draw a curve, so that a user may do without them."""

    def __init__(self, cell: CellRecord) -> None:
        self.cell, self.search = cell, cell.settings.search

    @abstractmethod
    def rungs(self) -> tuple[int, ...]:
        """The epochs (or other units) before the last, after which a trial is scored."""

    def next_rate(self, waiting: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """Which of the `waiting` rates to start now. None holds them all back."""
        return waiting[0]

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        """Why a trial should stop, or None to let it go on.

        It is asked at each rung, and before a rate of the grid starts, when `curve` has no points.
        """
        return None

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        """Which pruned trial is to go on, if any. It is asked when no trial of the cell runs.

        By default, if no trial has completed, the one that got furthest, so that there is a winner.
        """
        if any(curve.state == "completed" for curve in curves):
            return None
        return furthest_curve(pruned)

    def may_go_on(self, curve: Curve, curves: Sequence[Curve]) -> bool:
        """Whether a trial that is being pruned is likely enough to go on to save a checkpoint."""
        return not any(other.state == "completed" for other in curves)

    def _format_score(self, score: float) -> str:
        return f"{apply_sign(self.cell, score):.4g}"

    def _describe_latest(self, curve: Curve) -> str:
        if not curve.points:
            return "not started"
        done, _, score = curve.points[-1]
        return f"{self.cell.metric} {self._format_score(score)} after {self.cell.unit} {done}"


def furthest_curve(curves: Sequence[Curve]) -> Curve | None:
    """The curve that reached the latest rung, and among those the one that scored best there."""

    def progress(curve: Curve) -> tuple[int, float]:
        return (curve.points[-1].done, curve.points[-1].score) if curve.points else (0, 0.0)

    return max(curves, key=progress, default=None)
