"""A search trial, as the pruner sees it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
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
    """0 until the trial has reported it, and for a trial without one."""
    points: tuple[Point, ...] = ()
    state: State = "pending"


def signed(cell: CellRecord, value: float) -> float:
    """From the objective to a score of which more is better, and back."""
    return value if cell.mode == "max" else 0.0 - value


def signed_score(cell: CellRecord, metrics: dict[str, float]) -> float:
    return signed(cell, metrics[cell.metric])


def curve_of(cell: CellRecord, history: History, rungs: Sequence[int]) -> Curve:
    """Only the scores at the rungs and the end, so that `train.score_every` changes no decision.

    A rung that had no score takes the next one.
    """
    points, passed = [], 0
    for step in history.steps:
        reached = bisect_right(rungs, step.done)
        if step.metrics and (reached > passed or step.last):
            points.append(Point(step.done, step.lr_sum, signed_score(cell, step.metrics)))
            passed = reached
    # A schedule that starts again in each episode has no one sum to draw the curve against.
    rises = all(a.lr_sum <= b.lr_sum for a, b in pairwise(history.steps))
    final_lr_sum = history.steps[-1].final_lr_sum if history.steps and rises else 0.0
    return Curve(history.trial.lr or 0.0, final_lr_sum, tuple(points), history.state)
