"""One puzzle, as the self-editing methods see it."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from search_spaces.schema.benchmarks.arc import ArcSettings
from trainables.benchmarks.arc.augmentations import (
    FAMILIES,
    SYMMETRIES,
    Augmentation,
    apply,
    recolour,
)
from trainables.benchmarks.arc.edits import INSTRUCTION, read_configuration
from trainables.benchmarks.arc.grids import (
    COLOURS,
    LONGEST_SIDE,
    Grid,
    Pair,
    pairs_text,
    question,
    read_grid,
    solved_example,
)
from trainables.benchmarks.arc.puzzles import Puzzle
from trainables.interfaces import Example, Prompt
from trainables.self_edits import Edit, Exercise, Task


@dataclass(frozen=True, kw_only=True)
class ArcTask(Task):
    """A puzzle without its test outputs, which a method may see.

    A view is a rotation or mirror image. The questions are each test input in each view.
    """

    demonstrations: tuple[Pair, ...]
    views: int
    max_rows: int
    max_characters: int

    def request(self) -> Prompt:
        return Prompt(pairs_text(self.demonstrations) + INSTRUCTION)

    def edit(self, text: str) -> Edit | None:
        configuration = read_configuration(text)
        if configuration is None or not (rows := self._rows(configuration.families)):
            return None
        training = configuration.training
        all_tokens = training.strategy == "train_using_all_tokens"
        return Edit(rows, training.learning_rate, training.num_train_epochs, all_tokens)

    def fixed_edit(self) -> Edit:
        return Edit(self._rows(tuple(FAMILIES)))

    def grids(self, answers: Sequence[str]) -> list[Grid | None]:
        """For each test input, the grid that most of its views answer; the earliest wins a tie."""
        voted = []
        for start in range(0, len(answers), self.views):
            grids = map(read_grid, answers[start : start + self.views])
            in_views = zip(SYMMETRIES, grids, strict=False)
            votes = Counter(apply(view.inverse, grid) for view, grid in in_views if grid)
            voted.append(votes.most_common(1)[0][0] if votes else None)
        return voted

    def _rows(self, families: tuple[str, ...]) -> tuple[Example, ...]:
        return training_rows(self.demonstrations, families, self.max_rows, self.max_characters)


@dataclass(frozen=True, kw_only=True)
class ArcExercise(Exercise):
    task: ArcTask
    outputs: tuple[Grid, ...]

    def score(self, answers: Sequence[str]) -> float:
        """1 if every test output is exactly right."""
        return float(self.task.grids(answers) == list(self.outputs))


def build_exercise(name: str, puzzle: Puzzle, settings: ArcSettings) -> ArcExercise:
    pairs, limits = puzzle.demonstrations, (settings.max_rows, settings.max_characters)
    task = ArcTask(
        name=name,
        learn=training_rows(pairs, (), *limits),
        questions=tuple(
            question(_augment(pairs, view), apply(view, grid))
            for grid, _ in puzzle.tests
            for view in SYMMETRIES[: settings.views]
        ),
        answer_tokens=settings.max_new_tokens,
        demonstrations=pairs,
        views=settings.views,
        max_rows=settings.max_rows,
        max_characters=settings.max_characters,
    )
    return ArcExercise(task=task, outputs=tuple(output for _, output in puzzle.tests))


@lru_cache(maxsize=64)
def training_rows(
    demonstrations: tuple[Pair, ...], families: tuple[str, ...], max_rows: int, characters: int
) -> tuple[Example, ...]:
    """The rows that a self-edit with these augmentation families trains on.

    Each demonstration becomes the test of the others, and of all but one of them. Each such puzzle
    is augmented, and then comes a second time with its demonstrations shuffled and, if any family
    is chosen, its colours too.
    """
    generator, places = random.Random(0), range(len(demonstrations))
    left_out = [(test, other) for test in places for other in places]
    rows: list[Example | None] = []
    changes = [member for name in families for member in FAMILIES[name]]
    changes.insert(0, SYMMETRIES[0])  # The puzzle as it is.
    for change in changes:
        pairs = _augment(demonstrations, change)
        for test, other in left_out:
            context = [pairs[i] for i in places if i not in (test, other)]
            puzzle = [*context, pairs[test]]
            sides = (max(len(grid), len(grid[0])) for pair in puzzle for grid in pair)
            if max(sides) > LONGEST_SIDE:
                continue
            shuffled = [*generator.sample(context, len(context)), pairs[test]]
            if families:
                # 0 is the background, which many rules treat apart.
                colours = (0, *generator.sample(range(1, COLOURS), COLOURS - 1))
                shuffled = _augment(shuffled, recolour(colours))
            rows += [_fit_example(order, characters) for order in (puzzle, shuffled)]
    kept = list(dict.fromkeys(row for row in rows if row))
    return tuple(generator.sample(kept, max_rows) if len(kept) > max_rows else kept)


def _fit_example(pairs: Sequence[Pair], characters: int) -> Example | None:
    """The last pair as the test, after as many of the others as fit in `characters`."""
    rows = (solved_example(pairs[first:-1], pairs[-1]) for first in range(len(pairs)))
    return next((row for row in rows if len(row.question + row.answer) <= characters), None)


def _augment(pairs: Sequence[Pair], change: Augmentation) -> list[Pair]:
    return [(apply(change, before), apply(change, after)) for before, after in pairs]
