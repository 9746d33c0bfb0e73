"""Grids, and their text."""

import re
from collections.abc import Sequence

from trainables.interfaces import Example

Grid = tuple[tuple[int, ...], ...]
# An input and its output.
Pair = tuple[Grid, Grid]

COLOURS, LONGEST_SIDE = 10, 30
_ROW = re.compile(r"[0-9]( +[0-9])*")


def grid_text(grid: Grid) -> str:
    """With spaces, so that no token spans two cells."""
    return "\n".join(" ".join(map(str, row)) for row in grid)


def read_grid(reply: str) -> Grid | None:
    """The reply's first run of lines that are rows of digits, if they make a rectangle."""
    rows: list[tuple[int, ...]] = []
    for line in map(str.strip, reply.split("\n")):
        if _ROW.fullmatch(line):
            rows.append(tuple(map(int, line.split())))
        elif rows:
            break
    return tuple(rows) if len(set(map(len, rows))) == 1 else None


def pairs_text(pairs: Sequence[Pair]) -> str:
    return "".join(f"Input:\n{grid_text(a)}\nOutput:\n{grid_text(b)}\n\n" for a, b in pairs)


def question(demonstrations: Sequence[Pair], grid: Grid) -> str:
    return (
        f"One rule turns each input into its output.\n\n{pairs_text(demonstrations)}"
        f"Input:\n{grid_text(grid)}\nWrite its output, and nothing else."
    )


def solved_example(demonstrations: Sequence[Pair], pair: Pair) -> Example:
    return Example(question(demonstrations, pair[0]), grid_text(pair[1]))
