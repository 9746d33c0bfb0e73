"""What a benchmark exchanges with the methods that write their own training data. No torch.

A *self-edit*, or dream, is text that the model writes about a task and is then fine-tuned on. A
benchmark subclasses `Task` and `Exercise`, returns one `Practice` from `episodes`, and calls
`attempts` in `score`. Fields are hashed into stored keys, so they must hold everything on which
a method's result depends.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from trainables.interfaces import Episode, Example, Predictor, Prompt, Question


@dataclass(frozen=True)
class Edit:
    """The rows that a temporary adapter is fine-tuned on, and how.

    For example, `Edit((Continuation("", "Lima is in Peru."),), epochs=3)`.
    """

    rows: tuple[Example, ...]
    lr: float | None = None
    """The trial's learning rate if unset."""
    epochs: int | None = None
    """`train.epochs` if unset."""
    all_tokens: bool = False
    """Whether the loss covers each row's question too."""


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Something to adapt to, and the questions that are asked afterwards.

    A method sees the whole task, so it must hold no gold answer. A subclass says how to ask for
    a self-edit and how to turn the reply into rows::

        @dataclass(frozen=True, kw_only=True)
        class Restate(Task):
            def request(self):
                return Prompt(f"Say this in other words: {self.learn[0].answer}")

            def edit(self, text):
                return Edit((Continuation("", text), *self.learn)) if text else None
    """

    name: str
    learn: tuple[Example, ...]
    """What the task provides, such as a passage or a few demonstrations."""
    questions: tuple[Question, ...]
    answer_tokens: int
    """The most tokens that are generated for one answer."""

    @abstractmethod
    def request(self) -> Prompt:
        """The prompt that asks the model for a self-edit."""

    @abstractmethod
    def edit(self, text: str) -> Edit | None:
        """Parse what the model wrote after the request; None if it is malformed."""

    def fixed_edit(self) -> Edit:
        """The edit that `test_time_training` uses, which the model has no part in."""
        return Edit(self.learn)


@dataclass(frozen=True, kw_only=True)
class Exercise(ABC):
    """A practice task with its gold answers, which reward the self-edits that helped.

    A method learns from these rewards, so never use an exercise for the reported score::

        @dataclass(frozen=True, kw_only=True)
        class ExactMatch(Exercise):
            gold: tuple[str, ...]

            def score(self, answers):
                return fmean(a == b for a, b in zip(answers, self.gold))
    """

    task: Task

    @abstractmethod
    def score(self, answers: Sequence[str]) -> float:
        """A score from 0 to 1, given an answer to each of the task's questions."""


@dataclass(frozen=True, kw_only=True)
class Practice(Episode):
    """The episode of a benchmark of tasks, such as `Practice(exercises=(first, second))`."""

    exercises: tuple[Exercise, ...]


@dataclass(frozen=True)
class Attempt:
    """The result of adapting to a task once. Score one whose `answers` are None as wrong."""

    answers: tuple[str, ...] | None
    """One for each question; None if the edit was malformed, too long to run, or diverged."""
    dream: str | None = None
    """What the model wrote, if it wrote one edit for this attempt."""


@runtime_checkable
class AdaptingPredictor(Protocol):
    """A predictor that fine-tunes on each task before it answers."""

    def attempts(self, tasks: Sequence[Task], pooled: bool) -> list[list[Attempt]]: ...


def attempts(
    predictor: Predictor, tasks: Sequence[Task], pooled: bool = False
) -> list[list[Attempt]]:
    """Let `predictor` adapt to each task and answer it. Returns a list of attempts for each task.

    Every attempt starts from the same model. With `pooled`, it adapts once to all tasks together.
    A predictor that does not adapt answers as it is, once. In a benchmark's `score`::

        for task, task_attempts in zip(tasks, attempts(predictor, tasks)):
            correct = [attempt.answers == gold[task.name] for attempt in task_attempts]
    """
    if isinstance(predictor, AdaptingPredictor):
        return predictor.attempts(tasks, pooled)
    return [[Attempt(answers)] for answers in answer_tasks(predictor, tasks)]


def answer_tasks(predictor: Predictor, tasks: Sequence[Task]) -> list[tuple[str, ...]]:
    """Each task's answers. Tasks with the same `answer_tokens` share batches."""
    answers: dict[int, tuple[str, ...]] = {}
    for limit in dict.fromkeys(task.answer_tokens for task in tasks):
        group = {i: task for i, task in enumerate(tasks) if task.answer_tokens == limit}
        replies = iter(predictor.generate([q for t in group.values() for q in t.questions], limit))
        answers |= {i: tuple(next(replies) for _ in task.questions) for i, task in group.items()}
    return [answers[i] for i in range(len(tasks))]
