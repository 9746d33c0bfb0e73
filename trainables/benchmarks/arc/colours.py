"""Invented puzzles that change one colour, which a tiny model can learn from three pairs."""

import random
from itertools import chain, permutations, product

from trainables.benchmarks.arc.augmentations import FAMILIES, apply, recolour
from trainables.benchmarks.arc.grids import COLOURS, solved_example
from trainables.benchmarks.arc.puzzles import Puzzle, Split
from trainables.interfaces import Example

_TRAINING_PUZZLES = 30
_COPYING_ROWS = 4096


def colour_puzzles(split: Split) -> dict[str, Puzzle]:
    """2×2 grids in three colours, of which one changes into a fourth. Every grid has that one.

    The two splits have different changes, and a test grid is never a demonstration's.
    """
    changes = list(permutations(range(COLOURS), 2))
    random.Random(0).shuffle(changes)
    changes = changes[:_TRAINING_PUZZLES] if split == "training" else changes[_TRAINING_PUZZLES:]
    generator, puzzles = random.Random(split), {}
    for number, (old, new) in enumerate(changes):
        others = generator.sample([c for c in range(COLOURS) if c not in (old, new)], 2)
        possible = [cells for cells in product([old, *others], repeat=4) if old in cells]
        grids = (((a, b), (c, d)) for a, b, c, d in generator.sample(possible, 4))
        rule = recolour([new if colour == old else colour for colour in range(COLOURS)])
        pairs = tuple((grid, apply(rule, grid)) for grid in grids)
        puzzles[f"{split}-{number}"] = Puzzle(pairs[:-1], pairs[-1:])
    return puzzles


def copying_rows() -> tuple[Example, ...]:
    """Rows that teach a base model to copy a grid, of any shape that an augmentation gives it."""
    generator, changes, rows = random.Random(0), list(chain(*FAMILIES.values())), []
    for _ in range(_COPYING_ROWS):
        change, pairs = generator.choice(changes), []
        for _ in range(4):
            a, b, c, d = generator.choices(range(COLOURS), k=4)
            grid = apply(change, ((a, b), (c, d)))
            pairs.append((grid, grid))
        # Only small grids get several demonstrations, since long rows are slow to train on.
        shown = generator.randint(0, 3 if len(grid) == len(grid[0]) == 2 else 1)
        rows.append(solved_example(pairs[:shown], pairs[-1]))
    return tuple(rows)
