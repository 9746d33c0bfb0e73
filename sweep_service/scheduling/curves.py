"""A search trial, as the pruner sees it."""

from dataclasses import dataclass
from typing import NamedTuple

from trainables.store.records import CellRecord, History, State


class Point(NamedTuple):
    done: int
    lr_sum: float
    score: float
    """The objective, signed so that higher is better."""


@dataclass(frozen=True)
class Curve:
    lr: float
    final_lr_sum: float = 0.0
    """0 until the trial has reported it."""
    points: tuple[Point, ...] = ()
    state: State = "pending"


def signed(cell: CellRecord, value: float) -> float:
    """From the objective to a score of which more is better, and back."""
    return value if cell.mode == "max" else 0.0 - value


def signed_score(cell: CellRecord, metrics: dict[str, float]) -> float:
    return signed(cell, metrics[cell.metric])


def curve_of(cell: CellRecord, history: History) -> Curve:
    points = tuple(
        Point(step.done, step.lr_sum, signed_score(cell, step.metrics))
        for step in history.steps
        if step.metrics
    )
    final_lr_sum = history.steps[-1].final_lr_sum if history.steps else 0.0
    return Curve(history.trial.lr or 0.0, final_lr_sum, points, history.state)
