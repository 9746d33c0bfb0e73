"""ARC's tasks: from a file a task, from files of challenges and solutions, or invented."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from search_spaces.errors import BadInput
from trainables.benchmarks.arc.augmentations import SYMMETRIES, apply
from trainables.benchmarks.arc.grids import COLOURS, LONGEST_SIDE, Grid, Pair
from trainables.data.folders import visible_files
from trainables.data.readers.json_files import read_json
from trainables.data.values import Unreadable

Split = Literal["training", "evaluation"]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Puzzle:
    demonstrations: tuple[Pair, ...]
    tests: tuple[Pair, ...]


def _rectangle(grid: Grid) -> Grid:
    if len(set(map(len, grid))) > 1:
        raise ValueError("its rows differ in length")
    return grid


_SIDE = Field(min_length=1, max_length=LONGEST_SIDE)
_Row = Annotated[tuple[Annotated[int, Field(ge=0, lt=COLOURS)], ...], _SIDE]
_Grid = Annotated[tuple[_Row, ...], _SIDE, AfterValidator(_rectangle)]


class _Pair(BaseModel):
    input: _Grid
    output: _Grid


class _Test(BaseModel):
    input: _Grid
    output: _Grid | None = None


class _Task(BaseModel):
    # The puzzles made of the demonstrations grow with the square of their number.
    train: Annotated[list[_Pair], Field(min_length=1, max_length=20)]
    test: Annotated[list[_Test], Field(min_length=1)]


def read_puzzles(folder: Path, split: Split) -> dict[str, Puzzle]:
    """In the file's order, or by the files' names."""
    if files := visible_files(folder / split, "*.json"):
        return {path.stem: _puzzle(_read(path, _Task), None, str(path)) for path in files}
    paths = [visible_files(folder, f"*{split}?{end}*.json") for end in ("challenges", "solutions")]
    if list(map(len, paths)) != [1, 1]:
        raise BadInput(
            f"benchmark.data: {folder} must be a folder that holds {split}/ with a JSON file for "
            f"each task, or one *{split}_challenges*.json and one *{split}_solutions*.json"
        )
    (challenges,), (solutions,) = paths
    outputs = _read(solutions, dict[str, list[_Grid]])
    tasks = _read(challenges, dict[str, _Task])
    if not tasks:
        raise BadInput(f"{challenges} is empty; it needs at least one task")
    return {
        name: _puzzle(task, outputs.get(name), f"{solutions}, task {name}")
        for name, task in tasks.items()
    }


def _puzzle(task: _Task, outputs: list[Grid] | None, place: str) -> Puzzle:
    known = outputs or [test.output for test in task.test if test.output]
    if len(known) != len(task.test):
        raise BadInput(
            f"{place}: {len(task.test)} test inputs need as many outputs, not {len(known)}"
        )
    tests = zip((test.input for test in task.test), known, strict=True)
    return Puzzle(tuple((pair.input, pair.output) for pair in task.train), tuple(tests))


def _read(path: Path, schema: type[Value]) -> Value:
    try:
        return TypeAdapter(schema).validate_python(read_json(path))
    except ValidationError as error:
        problem = error.errors()[0]
        where = f", at {'.'.join(map(str, problem['loc']))}" if problem["loc"] else ""
        value, cause = problem["input"], problem["msg"].removeprefix("Value error, ")
        cause = value.cause if isinstance(value, Unreadable) else cause
        raise BadInput(f"{path}{where}: {cause}") from None


def generated_puzzles(split: Split) -> dict[str, Puzzle]:
    """Small grids, with a rotation or mirror image as the rule."""
    generator, puzzles = random.Random(split), {}
    for number, rule in enumerate(SYMMETRIES):
        cells = (generator.sample(range(10), 4) for _ in range(4))
        grids = (((a, b), (c, d)) for a, b, c, d in cells)
        pairs = tuple((grid, apply(rule, grid)) for grid in grids)
        puzzles[f"{split}-{number}"] = Puzzle(pairs[:-1], pairs[-1:])
    return puzzles
