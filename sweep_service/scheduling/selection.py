"""The score that a trial counts with, under `search.keep` and `search.epoch`."""

import math
from collections.abc import Mapping

from search_spaces.errors import BadInput, did_you_mean
from trainables.store.records import CellRecord, History, Step

Metrics = Mapping[str, float]


def apply_sign(cell: CellRecord, value: float) -> float:
    """Negate a metric that is minimized, so that higher is better. It is its own inverse."""
    return value if cell.mode == "max" else 0.0 - value


def names_metrics(cell: CellRecord) -> bool:
    """Whether the sweep file names metrics to choose by, which Original's scores must show."""
    search = cell.settings.search
    return bool(search.maximize or search.minimize or search.keep)


def check_metric_names(cell: CellRecord, original: Metrics) -> None:
    """Refuse to choose by a metric that the benchmark did not give Original."""
    objective = "search.minimize" if cell.mode == "min" else "search.maximize"
    for name, key in ({cell.metric: objective} | dict.fromkeys(cell.floors, "search.keep")).items():
        if names_metrics(cell) and name not in original:
            raise BadInput(f"{key}: {did_you_mean('metric', name, original)}")


class Selection:
    """Scores a cell's trials, so that higher is better. `original` holds Original's metrics."""

    def __init__(self, cell: CellRecord, original: Metrics) -> None:
        self._cell, self._original = cell, original
        self.takes_best_epoch = cell.settings.search.epoch == "best"

    @property
    def is_ready(self) -> bool:
        """False while floors wait for Original's scores, as they do if those were lost."""
        return bool(self._original or not self._cell.floors)

    @property
    def baseline(self) -> float:
        """The score for doing nothing, if it is known."""
        return self.score(self._original) if self._cell.metric in self._original else -math.inf

    def score(self, metrics: Metrics) -> float:
        return apply_sign(self._cell, metrics[self._cell.metric])

    def shortfall(self, metrics: Metrics) -> str | None:
        """Which floor of `search.keep` the metrics miss, if any."""
        for key, share in self._cell.floors.items() if self.is_ready else ():
            original = self._original[key]
            if metrics[key] < original - (1 - share) * abs(original):
                return f"{key} below {100 * share:g}% of Original's"
        return None

    def guiding_score(self, metrics: Metrics) -> float:
        """The score that steers the search. Below a floor, it is no better than doing nothing."""
        score = self.score(metrics)
        return min(score, self.baseline) if self.shortfall(metrics) else score

    def counted_step(self, history: History) -> Step | None:
        """A completed trial's last step, or its earliest best one. None if it misses a floor."""
        steps = history.steps if self.takes_best_epoch else history.steps[-1:]
        allowed = (step for step in steps if step.metrics and not self.shortfall(step.metrics))
        return max(allowed, key=lambda step: self.score(step.metrics or {}), default=None)
