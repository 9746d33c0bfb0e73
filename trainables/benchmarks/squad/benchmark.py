"""Passages for practice, validation and test, which share no text and no question."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.squad import SquadSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.squad.adaptation import PassageExercise, PassageTask, first_line
from trainables.benchmarks.squad.grading import (
    Judge,
    LocalJudge,
    ServedJudge,
    Substring,
    answer_words,
)
from trainables.benchmarks.squad.implied_facts import implied_passages, teaching_rows
from trainables.benchmarks.squad.passages import (
    Passage,
    file_passages,
    generated_passages,
    hub_passages,
)
from trainables.distributed import World
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.modeling.checks.models import checked_meta_model
from trainables.modeling.loading.sources import locate_model
from trainables.self_edits import Attempt, Practice, attempts
from trainables.store.records import Role

_SCORED = ("test", "validation")
# SEAL's evaluation set.
_PASSAGES, _QUESTIONS = 200, 974
# With a provider or a date, but not its mini and nano kinds.
_PAPERS_JUDGE = re.compile(r"(.*/)?gpt-4\.1(-[0-9-]+)?")


class Squad(SampledBenchmark):
    """Learning a passage, and then answering questions about it without seeing it.

    A row of the scores is a passage and not a question, so that intervals allow for a passage's
    questions succeeding together.
    """

    unscored = frozenset({"setting"})
    episode_count = 1

    def __init__(self, **settings: Any) -> None:
        self.settings = SquadSettings(**settings)
        self.shares_scores = not self.settings.judge_url  # A server may swap its model.
        self._metric = "judged_accuracy" if self.settings.judge else "substring_accuracy"
        chosen = f"validation_{self._metric}"
        self.objective = Objective(
            chosen, validation=True, validation_metrics={self._metric: chosen}
        )
        self.headline = (self._metric, "answer_words")

    def episodes(self) -> Sequence[Episode]:
        exercises = (
            PassageExercise(task=task, queries=passage.queries, grader=self._grader)
            for task, passage in zip(self._tasks("practice"), self._splits["practice"], strict=True)
        )
        return [Practice(exercises=tuple(exercises))]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        pooled, world, rows = self.settings.setting != "single_passage", World.current(), []
        for split in _SCORED:
            tries = attempts(predictor, self._tasks(split), pooled)
            for number, passage in enumerate(self._splits[split]):
                # One rank asks, since a judge may cost money and change its mind.
                graded = {} if world.rank else self._grade(passage, tries[number])
                rows.append({"split": split, "row": number} | world.gather(graded)[0])
        return rows

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        return {
            self._metric: sample.mean("test", "correct"),
            f"validation_{self._metric}": sample.mean("validation", "correct"),
            "answer_words": sample.mean("test", "words"),
            "failed_attempts": sample.mean("test", "failed"),
        }

    def test_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {split: self._splits[split] for split in _SCORED}
        if isinstance(grader := self._grader, ServedJudge):
            grader.check()
        if isinstance(grader, LocalJudge):
            checked_meta_model(grader.source)
            data["judge"] = grader.source.digest
        return data

    def test_examples(self) -> Sequence[Example]:
        """The requests for self-edits, since those are the longest prompts that hold a passage."""
        tasks = (task for split in self._splits for task in self._tasks(split))
        return [Example(task.request().question, "") for task in tasks]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        tasks = (task for split in self._splits for task in self._tasks(split))
        return [(question, task.answer_tokens) for task in tasks for question in task.questions]

    def reductions(self) -> tuple[str, ...]:
        settings, tested = self.settings, self._splits["test"]
        questions, notes = sum(len(passage.queries) for passage in tested), []
        if settings.data == GENERATED:
            notes.append("generated passages, not SQuAD's")
        elif (len(tested), questions) != (_PASSAGES, _QUESTIONS):
            notes.append(
                f"{questions} questions on {len(tested)} passages, "
                f"not SEAL's {_QUESTIONS} on {_PASSAGES}"
            )
        if settings.max_words:
            notes.append(f"passages of at most {settings.max_words} words")
        if settings.max_new_tokens < 64:
            notes.append(f"answers of at most {settings.max_new_tokens} tokens, not 64")
        if not _PAPERS_JUDGE.fullmatch(settings.judge or ""):
            notes.append(f"graded by {settings.judge or 'substring match'}, not by GPT-4.1")
        return tuple(notes)

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        if self.settings.generated_facts == "implied":
            return teaching_rows()
        raise BadInput("squad starts from the model as it is; name it in model.original")

    def _grade(self, passage: Passage, tries: Sequence[Attempt]) -> ExampleScores:
        """Each question's mean over the attempts. A failed attempt answers nothing."""
        count = len(passage.queries)
        answers = [list(map(first_line, attempt.answers or [""] * count)) for attempt in tries]
        lengths = [[len(text.split()) for text in texts] for texts in answers]
        marks = [self._grader.marks(passage.queries, texts) for texts in answers]
        return {
            "title": passage.title,
            "correct": np.mean(marks, axis=0).tolist(),
            "words": np.mean(lengths, axis=0).tolist(),
            "failed": float(np.mean([attempt.answers is None for attempt in tries])),
            "answers": answers,
            "dreams": [attempt.dream for attempt in tries],
        }

    def _tasks(self, split: str) -> list[PassageTask]:
        limit = self.settings.max_new_tokens
        return [
            PassageTask.from_passage(passage, f"{split} {i} {passage.title}".strip(), limit)
            for i, passage in enumerate(self._splits[split])
        ]

    @cached_property
    def _grader(self) -> Substring | Judge:
        name, url = self.settings.judge, self.settings.judge_url
        if not name:
            return Substring()
        try:
            return ServedJudge(name, url) if url else LocalJudge(locate_model(name))
        except BadInput as error:
            raise BadInput(f"benchmark.judge: {error}") from None

    @cached_property
    def _splits(self) -> dict[str, list[Passage]]:
        settings, practice = self.settings, self.settings.practice
        test_pool = self._read(settings.data, "validation")
        shares_a_file = settings.data and not practice.data
        others = test_pool if shares_a_file else self._read(practice.data, "train")
        splits: dict[str, list[Passage]] = {}
        taken: set[tuple[str, ...]] = set()
        for split, pool, count in (
            ("test", test_pool, settings.test_passages),
            ("validation", others, settings.validation_passages),
            ("practice", others, practice.passages),
        ):
            splits[split] = _take_unseen(pool, count, taken)
            if len(splits[split]) < count:
                key = "practice.passages" if split == "practice" else f"{split}_passages"
                raise BadInput(
                    f"benchmark.{key} is {count}, but only {len(splits[split])} passages are left "
                    "for it; lower the counts, raise benchmark.max_words, or give more passages "
                    "in benchmark.practice.data"
                )
        return splits

    def _read(self, data: str | None, hub_split: str) -> list[Passage]:
        settings = self.settings
        if data == GENERATED:
            wanted = settings.test_passages + settings.validation_passages
            wanted += settings.practice.passages
            if settings.generated_facts == "implied":
                passages = implied_passages(wanted, settings.order)
            else:
                passages = generated_passages(wanted)
        else:
            passages = file_passages(Path(data)) if data else hub_passages(hub_split)
            random.Random(settings.order).shuffle(passages)
        return [p for p in passages if len(p.text.split()) <= (settings.max_words or np.inf)]


def _take_unseen(pool: Sequence[Passage], count: int, taken: set[tuple[str, ...]]) -> list[Passage]:
    """The first `count` passages that no earlier split has, without the questions that one has.

    `taken` holds the earlier splits' texts and questions, and this split's are added to it.
    """
    chosen: list[Passage] = []
    keys: set[tuple[str, ...]] = set()
    for passage in pool:
        if len(chosen) == count:
            break
        text = tuple(answer_words(passage.text))
        asked = {q: tuple(answer_words(f"{passage.title} {q.question}")) for q in passage.queries}
        queries = tuple(query for query in passage.queries if asked[query] not in taken)
        if queries and text not in taken:
            chosen.append(replace(passage, queries=queries))
            keys |= {text, *asked.values()}
    taken |= keys
    return chosen
