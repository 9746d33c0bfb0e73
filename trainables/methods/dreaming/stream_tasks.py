"""Practice tasks made of an episode's own rows, for dreaming within a continual stream."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import fmean

from rapidfuzz.distance import Levenshtein

from trainables.benchmarks.squad.adaptation import PassageTask, first_line
from trainables.interfaces import Continuation, Episode, Example, Prompt, question_of
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.self_edits import Edit, Exercise, Practice, Task

_HELD_OUT = 0.25
_MAX_SHOWN, _MAX_ASKED = 8, 32
# The characters of a text that prompt its recital, and those that are then expected.
_OPENING, _RECITED = 256, 64


@dataclass(frozen=True, kw_only=True)
class AnswerTask(Task):
    """Rows with one answer. A dream is a further question that has that answer."""

    instruction: str
    """The lines with which all of the episode's questions begin."""

    def request(self) -> Prompt:
        texts = (
            " ".join(row.question.removeprefix(self.instruction).split()) for row in self.learn
        )
        listed = "".join(f"- {text}\n" for text in texts)
        return Prompt(
            f'Each of these is answered by "{self.learn[0].answer}":\n{listed}-', plain=True
        )

    def edit(self, text: str) -> Edit | None:
        question = first_line(text)
        row = replace(self.learn[0], question=self.instruction + question)
        return Edit((row,)) if question else None


@dataclass(frozen=True, kw_only=True)
class TextTask(PassageTask):
    """A text that the memory has read already, so its edit holds the dream's lines alone."""

    def edit(self, text: str) -> Edit:
        return Edit(super().edit(text).rows[: -len(self.learn)])


@dataclass(frozen=True, kw_only=True)
class Resemblance(Exercise):
    """Scores an answer by the share of its characters that need no edit to give the gold one."""

    gold: tuple[str, ...]

    def score(self, answers: Sequence[str]) -> float:
        pairs = zip(answers, self.gold, strict=True)
        return fmean(Levenshtein.normalized_similarity(a.strip(), b.strip()) for a, b in pairs)


def hold_out(episode: Episode, seed: int) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """The rows to read before dreaming, and the questions that are kept back to reward dreams.

    None are kept back if the benchmark gives `reward_queries`, and never a text.
    """
    rows = episode.learn
    questions = [i for i, row in enumerate(rows) if not isinstance(row, Continuation)]
    count = 0 if episode.reward_queries else math.floor(_HELD_OUT * len(questions))
    held = random.Random(seed).sample(questions, count)
    read = sorted(set(range(len(rows))).difference(held))
    return tuple(rows[i] for i in read), tuple(rows[i] for i in held)


def practice_on(read: Sequence[Example], asked: Sequence[Example], chat: ChatEncoder) -> Practice:
    """An exercise for each text that was `read`, and for each answer if questions are `asked`."""
    texts = [row for row in read if isinstance(row, Continuation)]
    exercises = [_recital(f"text {i}", row, chat) for i, row in enumerate(texts, 1)]
    asked, by_answer = asked[:_MAX_ASKED], defaultdict(list)
    for row in read if asked else ():
        if not isinstance(row, Continuation):
            by_answer[row.answer].append(row)
    instruction = _shared_lines([row.question for rows in by_answer.values() for row in rows])
    for i, rows in enumerate(by_answer.values(), 1):
        task = AnswerTask(
            name=f"answer {i}",
            learn=tuple(rows[:_MAX_SHOWN]),
            questions=tuple(map(question_of, asked)),
            answer_tokens=max(len(chat.encode(row).labels) for row in asked),
            instruction=instruction,
        )
        exercises.append(Resemblance(task=task, gold=tuple(row.answer for row in asked)))
    return Practice(exercises=tuple(exercises))


def _shared_lines(questions: Sequence[str]) -> str:
    """The lines that all the questions begin with, short of their last lines."""
    columns = zip(
        *(question.splitlines(keepends=True)[:-1] for question in questions), strict=False
    )
    return "".join(lines[0] for lines in takewhile(lambda lines: len(set(lines)) == 1, columns))


def _recital(name: str, row: Example, chat: ChatEncoder) -> Resemblance:
    """The text's opening is to be continued, from the end of a word."""
    cut = min(_OPENING, len(row.answer) // 2)
    opening = row.answer[:cut].rpartition(" ")[0] or row.answer[:cut]
    recital = Continuation(opening, row.answer[len(opening) :][:_RECITED])
    task = TextTask(
        name=name,
        title="",
        learn=(row,),
        questions=(question_of(recital),),
        answer_tokens=len(chat.encode(recital).labels),
    )
    return Resemblance(task=task, gold=(recital.answer,))
