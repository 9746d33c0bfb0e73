"""`search.pruning: asha`, which stops a trial by its score so far."""

import math
from collections.abc import Sequence

from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.pruning.base import Pruner, furthest_curve


class AshaPruner(Pruner):
    """Asynchronous successive halving (Li et al., arXiv 1810.05934), in its stopping form.

    With r = `search.grace_epochs` and η = `search.reduction_factor`, the rungs are at r, rη, rη², …
    At a rung, a trial goes on if its score is at least the 1 - 1/η quantile of the scores that the
    cell's other trials had there. The first trial to reach a rung always goes on. Trials that later
    diverged or failed do not count.

    In a peak search, a pruned trial goes on once its score is above every completed trial's, as it
    can be after the best rates have collapsed on other seeds.

    This favours high learning rates, which lead early even where a lower rate ends better.
    """

    def rungs(self) -> tuple[int, ...]:
        return self.search.asha_rungs(self.cell.total)

    def second_chance(self, pruned: Sequence[Curve], curves: Sequence[Curve]) -> Curve | None:
        finals = [curve.final for curve in curves if curve.state == "completed"]
        if not (finals and self.search.finds_peak):
            return super().second_chance(pruned, curves)
        return furthest_curve([c for c in pruned if c.points and c.points[-1].score > max(finals)])

    def stop_reason(self, curve: Curve, curves: Sequence[Curve]) -> str | None:
        if not curve.points:
            return None
        latest = curve.points[-1]
        scores = sorted(
            point.score
            for other in curves
            if other is not curve and other.state not in ("diverged", "failed")
            for point in other.points
            if point.done == latest.done
        )
        if not scores:
            return None
        position = (len(scores) - 1) * (1 - 1 / self.search.reduction_factor)
        low, high = scores[math.floor(position)], scores[math.ceil(position)]
        cutoff = low + position % 1 * (high - low)
        if latest.score >= cutoff:
            return None
        threshold = self._format_score(cutoff)
        return f"{self._describe_latest(curve)}, short of the rung's cutoff of {threshold}"
