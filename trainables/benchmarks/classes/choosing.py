"""Classifying with a language model."""

import math
from collections.abc import Sequence

import numpy as np

from trainables.interfaces import Example, Predictor

GUESS_TOKENS = 16
# Question and label pairs in one call, which bounds the memory of their tokens.
_PAIRS = 50_000


def likeliest(
    predictor: Predictor, questions: Sequence[str], labels: Sequence[str]
) -> list[tuple[str, float]]:
    """For each question, the label that is likeliest as a whole answer, and its log-probability.

    Whole answers exclude each other, so one with over half of the probability has won. Trying
    the model's own answer first spares most questions the scoring of every label.
    """
    answers = (text.strip() for text in predictor.generate(questions, GUESS_TOKENS))
    guesses = {i: answer for i, answer in enumerate(answers) if answer in labels}
    found = _logprobs(predictor, [Example(questions[i], label) for i, label in guesses.items()])
    chosen = {
        i: (label, own)
        for (i, label), own in zip(guesses.items(), found, strict=True)
        if own > math.log(0.5)
    }
    undecided = [i for i in range(len(questions)) if i not in chosen]
    step = max(1, _PAIRS // len(labels))
    for start in range(0, len(undecided), step):
        part = undecided[start : start + step]
        found = _logprobs(predictor, [Example(questions[i], each) for i in part for each in labels])
        for i, own in zip(part, np.reshape(found, (len(part), -1)), strict=True):
            chosen[i] = labels[int(own.argmax())], float(own.max())
    return [chosen[i] for i in range(len(questions))]


def _logprobs(predictor: Predictor, examples: Sequence[Example]) -> list[float]:
    return [float(each.logprobs.sum()) for each in predictor.score(examples)] if examples else []
