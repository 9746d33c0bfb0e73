"""Which rows a step trains on.

Every draw is a pure function of the seed and the position, so ranks agree without talking, and a
count of steps is all that a checkpoint needs.
"""

import math
from collections.abc import Sequence

import numpy as np

_EPOCH_ORDER, _PAIRING = range(2)


def epoch_batches(rows: int, batch_size: int, seed: int, epoch: int) -> list[list[int]]:
    """Every row once, shuffled. The last batch may be short."""
    order = np.random.default_rng([seed, _EPOCH_ORDER, epoch]).permutation(rows).tolist()
    return [order[start : start + batch_size] for start in range(0, rows, batch_size)]


def paired_rows(pool: int, count: int, seed: int, step: int) -> list[int]:
    """`count` rows of the pool for one step, distinct if the pool is large enough."""
    generator = np.random.default_rng([seed, _PAIRING, step])
    return generator.choice(pool, count, replace=count > pool).tolist()


def micro_batches(
    positions: Sequence[int], rank: int, world: int, micro_size: int | None
) -> list[Sequence[int]]:
    """This rank's disjoint share of a batch, in as many parts as every other rank's.

    Parts are empty where the batch is too short to go round.
    """
    parts = math.ceil(len(positions) / (world * micro_size)) if micro_size else 1
    return [positions[part * world + rank :: parts * world] for part in range(parts)]
