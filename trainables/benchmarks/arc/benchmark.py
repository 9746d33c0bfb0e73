"""Training tasks give rewards. Evaluation tasks are adapted to one by one, and scored."""

import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.arc import ArcSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.arc.adaptation import ArcExercise, build_exercise
from trainables.benchmarks.arc.augmentations import FAMILIES
from trainables.benchmarks.arc.colours import colour_puzzles, copying_rows
from trainables.benchmarks.arc.edits import configuration_text
from trainables.benchmarks.arc.grids import Grid, grid_text, solved_example
from trainables.benchmarks.arc.puzzles import Puzzle, Split, generated_puzzles, read_puzzles
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.self_edits import Attempt, Practice, attempts
from trainables.store.records import Role

_SCORED = ("test", "validation")


class Arc(SampledBenchmark):
    """Few-shot ARC: the model configures its own training on a puzzle, and then solves it.

    Training tasks are the method's practice. A row of the scores is a validation or test task, with
    an entry for each attempt at it.
    """

    objective = Objective(
        "validation_success", validation=True, validation_metrics={"success": "validation_success"}
    )
    headline = ("success", "cell_accuracy", "failed_edits")

    def __init__(self, **settings: Any) -> None:
        self.settings = ArcSettings(**settings)

    def episodes(self) -> Sequence[Episode]:
        return [Practice(exercises=tuple(self._exercises["training"]))]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        rows = [(split, *pair) for split in _SCORED for pair in enumerate(self._exercises[split])]
        results = attempts(predictor, [exercise.task for *_, exercise in rows])
        return [
            {"split": split, "row": i, "task": exercise.task.name} | _scores(exercise, tries)
            for (split, i, exercise), tries in zip(rows, results, strict=True)
        ]

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        return {
            "success": sample.mean("test", "success"),
            "cell_accuracy": sample.mean("test", "cell_accuracy"),
            "failed_edits": sample.mean("test", "failed"),
            "validation_success": sample.mean("validation", "success"),
        }

    def test_data(self) -> dict[str, Any]:
        return {split: self._exercises[split] for split in _SCORED}

    def test_examples(self) -> Sequence[Example]:
        return [
            solved_example(puzzle.demonstrations, test)
            for puzzles in self._puzzles.values()
            for puzzle in puzzles.values()
            for test in puzzle.tests
        ]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        tasks = (exercise.task for exercises in self._exercises.values() for exercise in exercises)
        return [(question, task.answer_tokens) for task in tasks for question in task.questions]

    def place(self, row: Example) -> str | None:
        for puzzles in self._puzzles.values():
            for name, puzzle in puzzles.items():
                if any(solved_example(puzzle.demonstrations, test) == row for test in puzzle.tests):
                    return f"the ARC task {name}"
        return None

    def showcase(self) -> dict[str, Sequence[Example]]:
        """No rows are shown, since answers without adaptation say nothing of the method."""
        return {}

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """Rows that teach a base model both kinds of reply: a grid, and a (random) self-edit."""
        if self.settings.generated_rules == "colours":
            return copying_rows()
        generator, rows = random.Random(0), []
        for task in (exercise.task for exercise in self._exercises["training"]):
            for row in task.learn[:8]:
                families = [name for name in FAMILIES if generator.random() < 0.5]
                all_tokens, lr = generator.random() < 0.5, generator.choice([1e-4, 1e-3])
                edit = configuration_text(families, all_tokens, lr, epochs=generator.randint(1, 3))
                rows += [row, Example(task.request().question, edit)]
        return tuple(rows)

    def reductions(self) -> tuple[str, ...]:
        limit, tested = self.settings.max_new_tokens, self._exercises["test"]
        is_generated = self.settings.data == GENERATED
        # A cell takes a token at least, and its space another in many tokenizers.
        too_long = sum(max(len(grid_text(grid)) for grid in e.outputs) > limit for e in tested)
        notes = {
            "generated puzzles, not ARC's": is_generated,
            f"{len(tested)} of ARC's evaluation tasks": not is_generated and len(tested) < 400,
            f"{too_long} tasks' answers may not fit {limit} tokens": too_long,
        }
        return tuple(note for note, applies in notes.items() if applies)

    @cached_property
    def _exercises(self) -> dict[str, list[ArcExercise]]:
        exercises = {
            split: [build_exercise(name, puzzle, self.settings) for name, puzzle in puzzles.items()]
            for split, puzzles in self._puzzles.items()
        }
        for task in (exercise.task for part in exercises.values() for exercise in part):
            if not task.learn:
                raise BadInput(
                    f"benchmark.max_characters is {task.max_characters}, which leaves the task "
                    f"{task.name} nothing to train on; raise it"
                )
        return exercises

    @cached_property
    def _puzzles(self) -> dict[str, dict[str, Puzzle]]:
        settings = self.settings
        training, test = (list(self._read(split).items()) for split in ("training", "evaluation"))
        if len(training) <= settings.validation_tasks:
            raise BadInput(
                f"benchmark.validation_tasks is {settings.validation_tasks}, which leaves none of "
                f"the {len(training)} training tasks for rewards; lower it, or add tasks"
            )
        splits = {
            "training": dict(training[: -settings.validation_tasks][: settings.training_tasks]),
            "validation": dict(training[-settings.validation_tasks :]),
            "test": dict(test[: settings.test_tasks]),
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
        if self.settings.generated_rules == "colours":
            return colour_puzzles(split)
        return generated_puzzles(split) if data == GENERATED else read_puzzles(Path(data), split)


def _scores(exercise: ArcExercise, tries: Sequence[Attempt]) -> ExampleScores:
    """An entry for each attempt. One whose edit failed scores nothing."""
    golds = exercise.outputs
    grids = [exercise.task.grids(attempt.answers or ()) for attempt in tries]
    return {
        "success": [exercise.score(attempt.answers or ()) for attempt in tries],
        "cell_accuracy": [sum(map(_cell_accuracy, voted, golds)) / len(golds) for voted in grids],
        "failed": [attempt.answers is None for attempt in tries],
        "edits": [attempt.dream for attempt in tries],
        "answers": [[grid and grid_text(grid) for grid in voted] for voted in grids],
    }


def _cell_accuracy(grid: Grid | None, gold: Grid) -> float:
    """The share of right cells; 0 for another shape."""
    same_shape = grid is not None and np.shape(grid) == np.shape(gold)
    return float(np.mean(np.array(grid) == np.array(gold))) if same_shape else 0.0
