"""When to stop a trial. Each decision is a pure function of the cell's curves."""

from collections.abc import Sequence

import numpy as np

from search_spaces.search import Search
from sweep_service.scheduling.curves import Curve


class Pruner:
    """Stops nothing, but scores where ASHA would, so that the sweep can be replayed."""

    def __init__(self, search: Search) -> None:
        self.search = search

    def rungs(self, total: int) -> tuple[int, ...]:
        """The units, short of the last, after which a trial is scored and judged."""
        rungs = (self.search.grace_epochs * self.search.reduction_factor**k for k in range(64))
        return tuple(rung for rung in rungs if rung < total)

    def stop_reason(self, curve: Curve, others: Sequence[Curve]) -> str | None:
        """Why a trial that has just been scored should stop, if it should."""
        return None


class Asha(Pruner):
    """Asynchronous successive halving (arXiv 1810.05934), in its stopping form."""

    def stop_reason(self, curve: Curve, others: Sequence[Curve]) -> str | None:
        now = curve.points[-1]
        rivals = [
            point.score
            for other in others
            for point in other.points
            if point.done == now.done and other.state not in ("diverged", "failed")
        ]
        if now.done not in self.rungs(curve.total) or not rivals:
            return None
        cutoff = np.quantile(rivals, 1 - 1 / self.search.reduction_factor)
        if now.score >= cutoff:
            return None
        return f"scored {now.score:.4g} at rung {now.done}, below the cutoff of {cutoff:.4g}"


def pruner_for(search: Search) -> Pruner:
    return {"asha": Asha, "none": Pruner}[search.pruning](search)
