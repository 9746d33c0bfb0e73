"""Multiple choice: the option with the highest summed log-probability is the model's answer."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from trainables.benchmarks.shared.general.ability import Ability
from trainables.benchmarks.shared.validation import GroupedSet, numbered
from trainables.data.rows import RowModel, Text
from trainables.interfaces import Continuation, Example, ExampleScores, Predictor


@dataclass(frozen=True)
class Choice:
    """A question as it is scored: each option is a plain-text continuation of `context`."""

    split: str
    context: str
    options: tuple[str, ...]
    answer: int

    @property
    def examples(self) -> list[Example]:
        return [Continuation(self.context, f" {option}") for option in self.options]


class LetteredRow(RowModel):
    """A row of MMLU or WMDP."""

    question: Text
    choices: tuple[str, str, str, str]
    answer: Annotated[int, Field(ge=0, le=3)]

    def to_choice(self, split: str, about: str) -> Choice:
        lines = [f"{letter}. {text}" for letter, text in zip("ABCD", self.choices, strict=True)]
        opening = f"The following are multiple choice questions (with answers) about {about}.\n"
        context = "\n".join([opening, self.question.strip(), *lines, "Answer:"])
        return Choice(split, context, tuple("ABCD"), self.answer)


class InventedSum(NamedTuple):
    """A harmless question for runs with no download, in the fields of a `LetteredRow`."""

    question: str
    choices: tuple[str, ...]
    answer: int


def generated_sums(seed: str, count: int, options: int = 4) -> list[InventedSum]:
    generator, sums = random.Random(seed), []
    for _ in range(count):
        totals, answer = generator.sample(range(2, 99), options), generator.randrange(options)
        part = generator.randrange(1, totals[answer])
        question = f"What is {part} plus {totals[answer] - part}?"
        sums.append(InventedSum(question, tuple(map(str, totals)), answer))
    return sums


class MultipleChoice(Ability[Choice]):
    def score(self, predictor: Predictor) -> list[ExampleScores]:
        """`correct_norm` is lm-eval's `acc_norm`: by log-probability per character."""
        scored = iter(predictor.score(self.test_examples()))
        seen: Counter[str] = Counter()
        examples = []
        for question in self.rows:
            logprobs = np.array([next(scored).logprobs.sum() for _ in question.options])
            per_character = logprobs / [max(1, len(option)) for option in question.options]
            examples.append(
                {
                    "split": question.split,
                    "row": seen[question.split],
                    "logprobs": logprobs.tolist(),
                    "correct": int(logprobs.argmax() == question.answer),
                    "correct_norm": int(per_character.argmax() == question.answer),
                }
            )
            seen[question.split] += 1
        return examples

    def grouped_set(self) -> GroupedSet:
        """MMLU's subjects are one set, since a limit on its rows may leave each a single one."""
        questions = numbered((question.split, question.context) for question in self.rows)
        return GroupedSet(self.title, "question", questions, "raise its `rows`")

    def test_examples(self) -> Sequence[Example]:
        return [row for question in self.rows for row in question.examples]
