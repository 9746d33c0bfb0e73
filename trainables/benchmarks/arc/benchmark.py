"""Training tasks give rewards. Evaluation tasks are adapted to one by one, and scored."""

import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces import arc
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.arc.augmentations import FAMILIES
from trainables.benchmarks.arc.edits import configuration_text
from trainables.benchmarks.arc.files import Puzzle, Split, read_puzzles
from trainables.benchmarks.arc.generated import generated_puzzles
from trainables.benchmarks.arc.grids import Grid, grid_text, solved
from trainables.benchmarks.arc.task import ArcExercise, exercise
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.self_edits import Attempt, Practice, attempts
from trainables.store.records import Role

_SCORED = ("test", "validation")


class Arc(SampledBenchmark):
    objective = Objective("validation_success")
    headline = ("success", "cell_accuracy", "failed_edits")

    def __init__(self, **settings: Any) -> None:
        self.settings = arc.Arc(**settings)

    def episodes(self) -> Sequence[Episode]:
        return [Practice(exercises=tuple(self._exercises["training"]))]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        asked = [(s, i, each) for s in _SCORED for i, each in enumerate(self._exercises[s])]
        made = attempts(predictor, [each.task for *_, each in asked])
        return [
            {"split": split, "row": i, "task": each.task.name} | _scores(each, own)
            for (split, i, each), own in zip(asked, made, strict=True)
        ]

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        return {
            "success": own.mean("test", "success"),
            "cell_accuracy": own.mean("test", "cell_accuracy"),
            "failed_edits": own.mean("test", "failed"),
            "validation_success": own.mean("validation", "success"),
        }

    def test_data(self) -> dict[str, Any]:
        return {split: self._exercises[split] for split in _SCORED}

    def test_examples(self) -> Sequence[Example]:
        return [
            solved(puzzle.demonstrations, test)
            for puzzles in self._puzzles.values()
            for puzzle in puzzles.values()
            for test in puzzle.tests
        ]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        tasks = (each.task for exercises in self._exercises.values() for each in exercises)
        return [(question, task.answer_tokens) for task in tasks for question in task.questions]

    def place(self, row: Example) -> str | None:
        for puzzles in self._puzzles.values():
            for name, puzzle in puzzles.items():
                if any(solved(puzzle.demonstrations, test) == row for test in puzzle.tests):
                    return f"the ARC task {name}"
        return None

    def showcase(self) -> dict[str, Sequence[Example]]:
        """A finished model's answers without adaptation would say nothing of the method."""
        return {}

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """A base model must learn both forms: a grid, and a configuration, here a random one."""
        draws, rows = random.Random(0), []
        for task in (each.task for each in self._exercises["training"]):
            for row in task.learn[:8]:
                families = [name for name in FAMILIES if draws.random() < 0.5]
                how = draws.random() < 0.5, draws.choice([1e-4, 1e-3]), draws.randint(1, 3)
                rows += [row, Example(task.request().question, configuration_text(families, *how))]
        return tuple(rows)

    def reductions(self) -> tuple[str, ...]:
        own, tested = self.settings, self._exercises["test"]
        # A cell takes a token at least, and its space another in many tokenizers.
        long = sum(max(len(grid_text(g)) for g in e.outputs) > own.max_new_tokens for e in tested)
        notes = {
            "generated puzzles, not ARC's": own.data == GENERATED,
            f"{len(tested)} of ARC's evaluation tasks": own.data != GENERATED and len(tested) < 400,
            f"{long} tasks' answers may not fit {own.max_new_tokens} tokens": long,
        }
        return tuple(note for note, applies in notes.items() if applies)

    @cached_property
    def _exercises(self) -> dict[str, list[ArcExercise]]:
        found = {
            split: [exercise(name, puzzle, self.settings) for name, puzzle in puzzles.items()]
            for split, puzzles in self._puzzles.items()
        }
        for task in (each.task for own in found.values() for each in own):
            if not task.learn:
                raise BadInput(
                    f"benchmark.max_characters is {task.max_characters}, which leaves the task "
                    f"{task.name} nothing to train on; raise it"
                )
        return found

    @cached_property
    def _puzzles(self) -> dict[str, dict[str, Puzzle]]:
        own = self.settings
        training, test = (list(self._read(split).items()) for split in ("training", "evaluation"))
        if len(training) <= own.validation_tasks:
            raise BadInput(
                f"benchmark.validation_tasks is {own.validation_tasks}, which leaves none of the "
                f"{len(training)} training tasks for rewards; lower it, or add tasks"
            )
        splits = {
            "training": dict(training[: -own.validation_tasks][: own.training_tasks]),
            "validation": dict(training[-own.validation_tasks :]),
            "test": dict(test[: own.test_tasks]),
        }
        seen: dict[Puzzle, tuple[str, str]] = {}
        for split, puzzles in splits.items():
            for name, puzzle in puzzles.items():
                if (first := seen.setdefault(puzzle, (split, name)))[0] != split:
                    raise BadInput(
                        f"benchmark.data: the {split} task {name} is also the {first[0]} task "
                        f"{first[1]}; remove one"
                    )
        return splits

    def _read(self, split: Split) -> dict[str, Puzzle]:
        data = self.settings.data
        if not data:
            raise BadInput(
                "ARC is not on the hub; set benchmark.data to its folder, or `generated`"
            )
        return generated_puzzles(split) if data == GENERATED else read_puzzles(Path(data), split)


def _scores(each: ArcExercise, made: Sequence[Attempt]) -> ExampleScores:
    """An entry for each attempt. One whose edit failed scores nothing."""
    grids = [each.task.grids(attempt.answers or ()) for attempt in made]
    return {
        "success": [each.score(attempt.answers or ()) for attempt in made],
        "cell_accuracy": [sum(map(_alike, own, each.outputs)) / len(each.outputs) for own in grids],
        "failed": [attempt.answers is None for attempt in made],
        "edits": [attempt.dream for attempt in made],
        "answers": [[grid and grid_text(grid) for grid in own] for own in grids],
    }


def _alike(grid: Grid | None, gold: Grid) -> float:
    """The share of right cells; 0 for another shape."""
    same_shape = grid is not None and np.shape(grid) == np.shape(gold)
    return float(np.mean(np.array(grid) == np.array(gold))) if same_shape else 0.0
