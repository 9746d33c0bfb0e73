"""A search trial, as the pruner sees it."""

from dataclasses import dataclass

from trainables.store.records import CellRecord, History, State


@dataclass(frozen=True)
class Point:
    done: int
    lr_sum: float
    score: float
    """The objective, signed so that higher is better."""


@dataclass(frozen=True)
class Curve:
    lr: float
    total: int
    final_lr_sum: float
    points: tuple[Point, ...]
    state: State


def signed_score(cell: CellRecord, metrics: dict[str, float]) -> float:
    return metrics[cell.metric] if cell.mode == "max" else -metrics[cell.metric]


def curve_of(cell: CellRecord, history: History) -> Curve:
    points = tuple(
        Point(step.done, step.lr_sum, signed_score(cell, step.metrics))
        for step in history.steps
        if step.metrics
    )
    final_lr_sum = history.steps[-1].final_lr_sum if history.steps else 0.0
    return Curve(history.trial.lr or 0.0, history.trial.total, final_lr_sum, points, history.state)
