"""A search trial's scores, in the form that searches and pruning rules read."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sweep_service.scheduling.selection import Selection
from trainables.store.records import History, State

CLOSE = 0.1
"""A final score is close to the best if it is within this share of the range of the cell's."""
FLAT = 0.002
"""A cell is flat if all its scores lie within this share of their size."""


class Point(NamedTuple):
    """One score of a trial, after `done` units whose steps' learning rates add up to `lr_sum`."""

    done: int
    lr_sum: float
    score: float
    """The objective, signed so that higher is better."""


@dataclass(frozen=True)
class Curve:
    """A trial's scores at its rungs and its end. A rate that has not started has no points."""

    lr: float
    final_lr_sum: float = 0.0
    """The `lr_sum` at which it will end; 0 until it has reported that, or if it has no schedule."""
    points: tuple[Point, ...] = ()
    state: State = "pending"
    """`diverged` stands for every rate that cannot win, such as one that collapsed on a seed."""
    penalty: float = 0.0
    """How far the other seeds have shown a completed trial's last score to be too high."""

    @property
    def final(self) -> float:
        """What a completed trial counts with."""
        return self.points[-1].score - self.penalty


def score_range(curves: Sequence[Curve]) -> tuple[float, float]:
    """The lowest and the highest of all scores so far.

    A wrecked model's perplexity must not make all other scores look alike, so the range reaches no
    further below the gentlest trial's first score than that score's own size.
    """
    scored = [curve for curve in curves if curve.points]
    if not scored:
        return 0.0, 0.0
    scores = [point.score for curve in scored for point in curve.points]
    start, high = min(scored, key=lambda curve: curve.lr).points[0].score, max(scores)
    return max(min(scores), start - max(abs(start), high - start)), high


def is_flat(curves: Sequence[Curve]) -> bool:
    """Whether all scores are alike. A harmonic mean with a 0 in it comes out near 1e-12."""
    scores = [point.score for curve in curves for point in curve.points] or [0.0]
    return max(scores) - min(scores) <= max(FLAT * max(map(abs, scores)), 1e-9)


def build_curve(selection: Selection, history: History, rungs: Sequence[int]) -> Curve:
    """Keep the scores at the rungs and the end, so that `train.score_every` changes no decision.

    A rung at which the trial was not scored takes its next score. If a trial counts with its best
    epoch, each point holds the best score so far.
    """
    points, passed, score = [], 0, -math.inf
    for step in history.steps:
        if step.metrics:
            latest = selection.guiding_score(step.metrics)
            score = max(score, latest) if selection.takes_best_epoch else latest
            if (reached := bisect_right(rungs, step.done)) > passed or step.last:
                points.append(Point(step.done, step.lr_sum, score))
                passed = reached
    # A schedule that starts again in each episode has no one sum to draw the curve against.
    rises = all(a.lr_sum <= b.lr_sum for a, b in pairwise(history.steps))
    final_lr_sum = history.steps[-1].final_lr_sum if history.steps and rises else 0.0
    return Curve(history.trial.lr or 0.0, final_lr_sum, tuple(points), history.state)
