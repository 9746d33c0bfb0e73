"""Classes arrive in tasks. After each, the model chooses among all classes seen so far."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.class_incremental import (
    BankingSettings,
    ClassIncrementalSettings,
    ClincSettings,
    DbpediaSettings,
)
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.class_incremental.classification import GUESS_TOKENS, likeliest_labels
from trainables.benchmarks.class_incremental.rows import PublishedDataset, Splits, read_splits
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values, pooled_mean
from trainables.benchmarks.shared.open_book import context_data, with_context
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.store.records import View

_TESTED = ("validation", "test")
# Of a class's training rows, where the data set has no validation rows.
_HELD_OUT = 0.2


class ClassIncremental(SampledBenchmark):
    """Text classification in which the classes arrive in groups, called tasks, an episode each.

    A split of the scores is `test/afterT/taskK`: the test rows of task K, asked after T tasks were
    learned. Validation splits are named likewise. A subclass names its data set.
    """

    objective = Objective(
        "validation_accuracy",
        validation=True,
        validation_metrics={"accuracy": "validation_accuracy"},
    )
    headline = ("accuracy", "forgetting", "learned")
    views = (
        View(kind="matrix", prefix="matrix", title="Test accuracy", x="task", y="after task"),
        View(
            kind="curve",
            prefix="retention",
            title="Retention",
            x="tasks learned",
            y="test accuracy on the earlier tasks",
        ),
    )
    unscored = frozenset({"train_rows"})
    schema: ClassVar[type[ClassIncrementalSettings]]
    published: ClassVar[PublishedDataset]
    instruction: ClassVar[str] = "Name the intent."

    def __init__(self, **settings: Any) -> None:
        self.settings = self.schema(**settings)

    def episodes(self) -> Sequence[Episode]:
        # Classes take turns, so that a prompt with room for only some rows has all of a task's.
        return [Episode(learn=tuple(rows)) for rows in self._tasks["train"]]

    @property
    def episode_count(self) -> int:
        return self.settings.tasks

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        predictor = with_context(predictor, self.settings, self.episodes, episode)
        seen = sorted(label for group in self._groups[: episode + 1] for label in group)
        asked = [
            (f"{split}/after{episode + 1}/task{task}", number, row)
            for split in _TESTED
            for task, rows in enumerate(self._tasks[split][: episode + 1], 1)
            for number, row in enumerate(rows)
        ]
        chosen = likeliest_labels(predictor, [row.question for *_, row in asked], seen)
        return [
            {"split": split, "row": i, "label": row.answer, "chosen": label}
            | {"logprob": logprob, "correct": label == row.answer}
            for (split, i, row), (label, logprob) in zip(asked, chosen, strict=True)
        ]

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        """Tasks count from 1. Forgetting is Chaudhry et al.'s (arXiv 1801.10112), equation 3."""
        last = max(int(re.findall(r"\d+", split)[0]) for split in sample.splits)
        times = range(1, last + 1)

        def accuracy(split: str, after: int, tasks: Sequence[int]) -> Values:
            # Under a name without the time, a task's rows are drawn alike at every time.
            subset = copy(sample)
            subset.splits = {
                f"{split}{k}": sample.splits[f"{split}/after{after}/task{k}"] for k in tasks
            }
            return pooled_mean(subset, subset.splits, "correct")

        matrix = {(t, k): accuracy("test", t, [k]) for t in times for k in times[:t]}
        drops = [
            np.max([matrix[t, k] for t in range(k, last)], axis=0) - matrix[last, k]
            for k in times[:-1]
        ]
        return {
            "accuracy": accuracy("test", last, times),
            **({"forgetting": np.mean(drops, axis=0)} if drops else {}),
            "learned": np.mean([matrix[t, t] for t in times], axis=0),
            "validation_accuracy": accuracy("validation", last, times),
            **{f"retention/{t}": accuracy("test", t, range(1, t)) for t in times[1:]},
            **{f"matrix/{t}/{k}": value for (t, k), value in matrix.items()},
        }

    def test_data(self) -> dict[str, Any]:
        tests = {split: self._tasks[split] for split in _TESTED}
        return tests | context_data(self.settings, self.episodes)

    def test_examples(self) -> Sequence[Example]:
        return [row for split in _TESTED for rows in self._tasks[split] for row in rows]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        return [(row.question, GUESS_TOKENS) for row in self.test_examples()]

    def showcase(self) -> dict[str, Sequence[Example]]:
        if self.settings.open_book:
            return {}  # These rows would be asked closed-book.
        tests = self._tasks["test"]
        return {"first task": tests[0][:3], "last task": tests[-1][:3]}

    def reductions(self) -> tuple[str, ...]:
        published, count = self.published, sum(map(len, self._groups))
        if self.settings.data == GENERATED:
            return (f"generated texts, not {published.title}'s rows",)
        fewer = [f"{count} classes, not {published.title}'s {published.classes}"]
        return (*fewer[: count != published.classes], *self._shortfall("test"))

    def training_reductions(self) -> tuple[str, ...]:
        return () if self.settings.data == GENERATED else self._shortfall("train")

    def cautions(self) -> tuple[str, ...]:
        trained = {row.question for rows in self._tasks["train"] for row in rows}
        both = sum(row.question in trained for row in self.test_examples())
        return (f"{both} validation or test texts are also training texts",) if both else ()

    def _shortfall(self, split: str) -> tuple[str, ...]:
        published, count = self.published, sum(map(len, self._tasks[split]))
        if limit := getattr(self.settings, f"{split}_rows"):
            return (f"at most {limit} {split} rows a class",)
        if len(self._splits[split]) != published.sizes.get(split, len(self._splits[split])):
            return (f"{count} of {published.title}'s {published.sizes[split]} {split} rows",)
        return ()

    @cached_property
    def _splits(self) -> Splits:
        settings = self.settings
        return read_splits(settings.data, self.published, settings.classes or 2 * settings.tasks)

    @cached_property
    def _groups(self) -> list[list[str]]:
        """Each task's classes."""
        settings = self.settings
        labels = sorted({row.label for row in self._splits["train"]})
        for split, rows in self._splits.items():
            if stray := {row.label for row in rows}.difference(labels):
                raise BadInput(
                    f"benchmark.data: the class '{min(stray)}' has {split} rows but no training "
                    "rows; check its spelling"
                )
        for key in ("classes", "tasks"):
            if (wanted := getattr(settings, key) or 0) > len(labels):
                raise BadInput(
                    f"benchmark.{key} is {wanted}, but there are {len(labels)} classes; lower it"
                )
        random.Random(settings.order).shuffle(labels)
        kept = np.array(labels[: settings.classes], dtype=object)
        return [group.tolist() for group in np.array_split(kept, settings.tasks)]

    @cached_property
    def _tasks(self) -> dict[str, list[list[Example]]]:
        """For each split, each task's rows."""
        texts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for split, rows in self._splits.items():
            for row in rows:
                texts[split][row.label].append(row.text)
        for label, examples in texts["train"].items() if "validation" not in self._splits else ():
            random.Random(label).shuffle(examples)
            held = math.ceil(_HELD_OUT * len(examples))
            texts["validation"][label], examples[:] = examples[:held], examples[held:]
        return {
            split: [self._alternate(split, texts[split], group) for group in self._groups]
            for split in ("train", *_TESTED)
        }

    def _alternate(
        self, split: str, texts: dict[str, list[str]], group: list[str]
    ) -> list[Example]:
        """A task's rows, in which its classes take turns."""
        for label in group:
            if not texts[label]:
                raise BadInput(f"benchmark.data: the class '{label}' has no {split} rows; add some")
        limit = getattr(self.settings, f"{split}_rows")
        rows = [(i, label, text) for label in group for i, text in enumerate(texts[label][:limit])]
        return [Example(f"{self.instruction}\n{text}", label) for _, label, text in sorted(rows)]


class Clinc(ClassIncremental):
    schema = ClincSettings
    published = PublishedDataset(
        "CLINC", "clinc/clinc_oos", "plus", ("train", *_TESTED), 150, {"train": 15000, "test": 4500}
    )


class Banking(ClassIncremental):
    schema = BankingSettings
    published = PublishedDataset(
        "Banking77", "mteb/banking77", None, ("train", "test"), 77, {"train": 10003, "test": 3080}
    )


class Dbpedia(ClassIncremental):
    schema = DbpediaSettings
    published = PublishedDataset(
        "DBpedia", "DeveloperOats/DBPedia_Classes", None, ("train", *_TESTED), 70, {}
    )
    instruction = "Name the category."
