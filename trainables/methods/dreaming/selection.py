"""Which dreams are tried, and which are rewarded."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np

# A mean of equal scores may differ from them by rounding.
_ROUNDING = 1e-9


def select_dreams(
    norms: Sequence[float | None], count: int, random_share: float, seed: int
) -> list[int]:
    """The dreams with the largest gradients, then some of the rest at random."""
    ranked = sorted(range(len(norms)), key=lambda i: (norms[i] is None, -(norms[i] or 0)))
    by_rank = count - round(count * random_share)
    drawn = np.random.default_rng(seed).choice(ranked[by_rank:], count - by_rank, replace=False)
    return ranked[:by_rank] + drawn.tolist()


def reward_dreams(
    rule: Literal["improved", "best", "solved"], before: float, scores: Sequence[float | None]
) -> list[bool]:
    """Which of one task's dreams are rewarded. A failed attempt has no score, and never is."""
    if rule == "best":
        scored = {i: score for i, score in enumerate(scores) if score is not None}
        best = max(scored, key=scored.__getitem__, default=None)
        return [i == best for i in range(len(scores))]
    bar = before + _ROUNDING if rule == "improved" else 1 - _ROUNDING
    return [score is not None and score > bar for score in scores]


def shuffle_rewards(rewards: Sequence[Sequence[bool]], seed: int) -> list[list[bool]]:
    """As many rewards, dealt at random to the dreams of all tasks."""
    dealt = iter(np.random.default_rng(seed).permutation(list(chain(*rewards))).tolist())
    return [[next(dealt) for _ in task] for task in rewards]
