"""Changes of a grid that lose nothing, in SEAL's four families."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainables.benchmarks.arc.grids import Grid

Cells = NDArray[np.int64]
Augmentation = Callable[[Cells], Cells]


def apply(change: Augmentation, grid: Grid) -> Grid:
    return tuple(map(tuple, change(np.array(grid)).tolist()))


@dataclass(frozen=True)
class Symmetry:
    """A transposition or none, then quarter turns anticlockwise."""

    turns: int
    transposed: bool = False

    def __call__(self, cells: Cells) -> Cells:
        return np.rot90(cells.T if self.transposed else cells, self.turns)

    def inverse(self, cells: Cells) -> Cells:
        turned = np.rot90(cells, -self.turns)
        return turned.T if self.transposed else turned


def reflect(axis: int, image_first: bool) -> Augmentation:
    """The grid beside its mirror image."""

    def change(cells: Cells) -> Cells:
        image = np.flip(cells, axis)
        return np.concatenate([image, cells] if image_first else [cells, image], axis)

    return change


def shift(rows: int, columns: int) -> Augmentation:
    """Down and to the right, wrapping round."""
    return lambda cells: np.roll(cells, (rows, columns), (0, 1))


def enlarge(rows: int, columns: int) -> Augmentation:
    """Each cell becomes a block."""
    return lambda cells: cells.repeat(rows, 0).repeat(columns, 1)


def tile(rows: int, columns: int) -> Augmentation:
    return lambda cells: np.tile(cells, (rows, columns))


def recolour(colours: Sequence[int]) -> Augmentation:
    """`colours` is a permutation, which says what each colour becomes."""
    return lambda cells: np.array(colours)[cells]


def chain(first: Augmentation, second: Augmentation) -> Augmentation:
    return lambda cells: second(first(cells))


# No change; three rotations; the transposition; two flips; the other diagonal's mirror image.
SYMMETRIES = (*map(Symmetry, range(4)), *(Symmetry(turns, True) for turns in (0, 1, 3, 2)))
_MOVES = SYMMETRIES[1:7]
_REFLECTIONS = tuple(reflect(axis, first) for axis in (0, 1) for first in (False, True))

FAMILIES: dict[str, tuple[Augmentation, ...]] = {
    "basic": (*_MOVES, *_REFLECTIONS, shift(1, 2)),
    "size": (enlarge(2, 2), enlarge(2, 1), enlarge(1, 2)),
    "chain": tuple(chain(move, enlarge(2, 2)) for move in _MOVES),
    "repeat": (tile(2, 1), tile(1, 2), tile(2, 2)),
}
