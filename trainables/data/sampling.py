"""Which rows a step trains on.

Every draw is a pure function of the seed and the position, so ranks agree without talking, and a
count of steps is all that a checkpoint needs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass

import numpy as np

from trainables.interfaces import Episode, Example

_EPOCH_ORDER, _PAIRING, _STREAM = range(3)


@dataclass(frozen=True, kw_only=True)
class RedrawnEpisode(Episode):
    """An episode whose retain rows are one draw from a larger pool.

    A method that wants fresh retain rows as it trains, as NGDiff does, calls `retain_at`. Any other
    method uses `retain`, as for an ordinary episode.
    """

    pool: str
    """A hash of all that decides the later draws, which cannot be hashed themselves."""
    redraw: InitVar[Callable[[int], tuple[Example, ...]]]

    def __post_init__(self, redraw: Callable[[int], tuple[Example, ...]]) -> None:
        vars(self)["_redraw"] = redraw

    def retain_at(self, step: int) -> tuple[Example, ...]:
        """The draw that belongs to this count of optimizer steps; at 0 it is `retain`."""
        return vars(self)["_redraw"](step)


def epoch_batches(rows: int, batch_size: int, seed: int, epoch: int) -> list[list[int]]:
    """Every row once, shuffled. The last batch may be short."""
    order = np.random.default_rng([seed, _EPOCH_ORDER, epoch]).permutation(rows).tolist()
    return [order[start : start + batch_size] for start in range(0, rows, batch_size)]


def paired_rows(pool: int, count: int, seed: int, step: int) -> list[int]:
    """The indices of the `count` retain rows that go with one step's forget rows.

    They are distinct if the pool is large enough.
    """
    generator = np.random.default_rng([seed, _PAIRING, step])
    return generator.choice(pool, count, replace=count > pool).tolist()


def streamed_rows(pool: int, places: Sequence[int], seed: int, stream: Sequence[int]) -> list[int]:
    """The indices at `places` in an endless order, made of one shuffle of the pool after another.

    `stream` names the order, so that several uses of one seed are independent.
    """
    orders = {
        epoch: np.random.default_rng([seed, _STREAM, epoch, len(stream), *stream]).permutation(pool)
        for epoch in {place // pool for place in places}
    }
    return [int(orders[place // pool][place % pool]) for place in places]


def micro_batches(
    positions: Sequence[int], rank: int, world: int, micro_size: int | None
) -> list[Sequence[int]]:
    """This rank's share of a batch, split into micro-batches of at most `micro_size`.

    The ranks' shares are disjoint. Every rank gets the same number of micro-batches, since each
    takes part in the same collectives; some are empty if the batch is too short to go round.
    """
    parts = math.ceil(len(positions) / (world * micro_size)) if micro_size else 1
    return [positions[part * world + rank :: parts * world] for part in range(parts)]
