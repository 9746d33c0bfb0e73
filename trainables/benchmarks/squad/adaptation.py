"""A passage as something to adapt to. Its self-edits are lists of implications."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from trainables.benchmarks.squad.grading import Judge, Substring
from trainables.benchmarks.squad.passages import Passage, Query
from trainables.interfaces import Continuation, Prompt
from trainables.self_edits import Edit, Exercise, Task

_LIST_MARK = re.compile(r"^\s*(?:\d{1,2}[.)]|[-*•])(?:\s+|$)")


@dataclass(frozen=True, kw_only=True)
class PassageTask(Task):
    title: str

    @classmethod
    def from_passage(cls, passage: Passage, name: str, answer_tokens: int) -> Self:
        topic = f"Topic: {passage.title}\n" if passage.title else ""
        return cls(
            name=name,
            title=passage.title,
            learn=(_document(passage.title, passage.text),),
            questions=tuple(f"{topic}{q.question} Answer briefly." for q in passage.queries),
            answer_tokens=answer_tokens,
        )

    def request(self) -> Prompt:
        wish = "List what this passage states or implies, as short sentences, one a line."
        return Prompt(f"{self.learn[0].answer}\n\n{wish}")

    def edit(self, text: str) -> Edit:
        """Each line is a row, and so is the passage."""
        lines = (_LIST_MARK.sub("", line).strip() for line in text.splitlines())
        return Edit((*(_document(self.title, line) for line in lines if line), *self.learn))


@dataclass(frozen=True, kw_only=True)
class PassageExercise(Exercise):
    queries: tuple[Query, ...]
    grader: Substring | Judge

    def score(self, answers: Sequence[str]) -> float:
        return fmean(self.grader.marks(self.queries, list(map(first_line, answers))))


def first_line(answer: str) -> str:
    """An answer's first line. A base model writes on, and more text matches more gold answers."""
    return answer.strip().partition("\n")[0].strip()


def _document(title: str, text: str) -> Continuation:
    return Continuation("", f"{title}\n{text}" if title else text)
