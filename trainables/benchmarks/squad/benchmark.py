"""Passages for practice, validation and test, which share no text and no question."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces import squad
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.squad.grading import Judge, LocalJudge, ServedJudge, Substring, words
from trainables.benchmarks.squad.passages import (
    Passage,
    file_passages,
    generated_passages,
    hub_passages,
)
from trainables.benchmarks.squad.tasks import Quiz, Reading, first_line
from trainables.engines.world import World
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.modeling.checks import checked_outline
from trainables.modeling.sources import locate
from trainables.self_edits import Attempt, Practice, attempts
from trainables.store.records import Role

_SCORED = ("test", "validation")
# SEAL's evaluation set.
_PASSAGES, _QUESTIONS = 200, 974
# With a provider or a date, but not its mini and nano kinds.
_PAPERS_JUDGE = re.compile(r"(.*/)?gpt-4\.1(-[0-9-]+)?")


class Squad(SampledBenchmark):
    """A row is a passage, so that intervals allow for its questions succeeding together."""

    unscored = frozenset({"setting"})

    def __init__(self, **settings: Any) -> None:
        self.settings = squad.Squad(**settings)
        self._metric = "judged_accuracy" if self.settings.judge else "substring_accuracy"
        self.objective = Objective(f"validation_{self._metric}")
        self.headline = (self._metric, "answer_words")

    def episodes(self) -> Sequence[Episode]:
        pairs = zip(self._tasks("practice"), self._splits["practice"], strict=True)
        quizzes = (Quiz(task=t, queries=own.queries, grader=self._grader) for t, own in pairs)
        return [Practice(exercises=tuple(quizzes))]

    @property
    def episode_count(self) -> int:
        return 1

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        pooled, world, rows = self.settings.setting != "single_passage", World.current(), []
        for split in _SCORED:
            found = attempts(predictor, self._tasks(split), pooled)
            for number, (passage, own) in enumerate(zip(self._splits[split], found, strict=True)):
                # One rank asks, since a judge may cost money and change its mind.
                graded = world.gather(None if world.rank else self._graded(passage, own))[0]
                rows.append({"split": split, "row": number} | (graded or {}))
        return rows

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        return {
            self._metric: own.mean("test", "correct"),
            f"validation_{self._metric}": own.mean("validation", "correct"),
            "answer_words": own.mean("test", "words"),
            "failed_attempts": own.mean("test", "failed"),
        }

    def test_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {split: self._splits[split] for split in _SCORED}
        if isinstance(grader := self._grader, ServedJudge):
            grader.check()
        if isinstance(grader, LocalJudge):
            checked_outline(grader.source)
            data["judge"] = grader.source.digest
        return data

    def test_examples(self) -> Sequence[Example]:
        """A request is a passage's longest use."""
        tasks = (task for split in self._splits for task in self._tasks(split))
        return [Example(task.request().question, "") for task in tasks]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        tasks = (task for split in self._splits for task in self._tasks(split))
        return [(question, task.answer_tokens) for task in tasks for question in task.questions]

    def reductions(self) -> tuple[str, ...]:
        settings, tested = self.settings, self._splits["test"]
        questions, found = sum(len(passage.queries) for passage in tested), []
        if settings.data == GENERATED:
            found.append("generated passages, not SQuAD's")
        elif (len(tested), questions) != (_PASSAGES, _QUESTIONS):
            found.append(
                f"{questions} questions on {len(tested)} passages, "
                f"not SEAL's {_QUESTIONS} on {_PASSAGES}"
            )
        if settings.max_words:
            found.append(f"passages of at most {settings.max_words} words")
        if settings.max_new_tokens < 64:
            found.append(f"answers of at most {settings.max_new_tokens} tokens, not 64")
        if not _PAPERS_JUDGE.fullmatch(settings.judge or ""):
            found.append(f"graded by {settings.judge or 'substring match'}, not by GPT-4.1")
        return tuple(found)

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        raise BadInput("squad starts from the model as it is; name it in model.original")

    def _graded(self, passage: Passage, tried: Sequence[Attempt]) -> ExampleScores:
        """Each question's mean over the attempts. A failed attempt answers nothing."""
        count = len(passage.queries)
        answers = [list(map(first_line, each.answers or [""] * count)) for each in tried]
        marks = [self._grader.marks(passage.queries, own) for own in answers]
        return {
            "title": passage.title,
            "correct": np.mean(marks, axis=0).tolist(),
            "words": np.mean([[len(a.split()) for a in own] for own in answers], axis=0).tolist(),
            "failed": float(np.mean([each.answers is None for each in tried])),
            "answers": answers,
            "dreams": [each.dream for each in tried],
        }

    def _tasks(self, split: str) -> list[Reading]:
        return [
            Reading.of(each, f"{split} {i} {each.title}".strip(), self.settings.max_new_tokens)
            for i, each in enumerate(self._splits[split])
        ]

    @cached_property
    def _grader(self) -> Substring | Judge:
        name, url = self.settings.judge, self.settings.judge_url
        if not name:
            return Substring()
        try:
            return ServedJudge(name, url) if url else LocalJudge(locate(name))
        except BadInput as error:
            raise BadInput(f"benchmark.judge: {error}") from None

    @cached_property
    def _splits(self) -> dict[str, list[Passage]]:
        settings, practice = self.settings, self.settings.practice
        own = self._read(settings.data, "validation")
        shares_a_file = settings.data and not practice.data
        others = own if shares_a_file else self._read(practice.data, "train")
        splits: dict[str, list[Passage]] = {}
        taken: set[tuple[str, ...]] = set()
        for split, pool, count in (
            ("test", own, settings.test_passages),
            ("validation", others, settings.validation_passages),
            ("practice", others, practice.passages),
        ):
            splits[split] = _unseen(pool, count, taken)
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
            found = generated_passages(wanted + settings.practice.passages)
        else:
            found = file_passages(Path(data)) if data else hub_passages(hub_split)
            random.Random(settings.order).shuffle(found)
        return [each for each in found if len(each.text.split()) <= (settings.max_words or np.inf)]


def _unseen(pool: Sequence[Passage], count: int, taken: set[tuple[str, ...]]) -> list[Passage]:
    """The first passages that no earlier split has, without its questions; then `taken` too."""
    chosen: list[Passage] = []
    keys: set[tuple[str, ...]] = set()
    for passage in pool:
        if len(chosen) == count:
            break
        text = tuple(words(passage.text))
        asked = {q: tuple(words(f"{passage.title} {q.question}")) for q in passage.queries}
        queries = tuple(query for query in passage.queries if asked[query] not in taken)
        if queries and text not in taken:
            chosen.append(replace(passage, queries=queries))
            keys |= {text, *asked.values()}
    taken |= keys
    return chosen
