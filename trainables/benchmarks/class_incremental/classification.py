"""Classifying with a language model."""

import math
from collections.abc import Sequence

import numpy as np

from trainables.interfaces import Example, Predictor

GUESS_TOKENS = 16
# Question and label pairs in one call, which bounds the memory of their tokens.
_PAIRS = 50_000


def likeliest_labels(
    predictor: Predictor, questions: Sequence[str], labels: Sequence[str]
) -> list[tuple[str, float]]:
    """For each question, the label that is likeliest as a whole answer, and its log-probability.

    Scoring every label is costly, so the model's greedy answer is tried first. Whole answers
    exclude each other, so a label with a probability over one half must be the likeliest. Only the
    remaining questions are scored against all labels.
    """
    answers = (text.strip() for text in predictor.generate(questions, GUESS_TOKENS))
    guesses = {i: answer for i, answer in enumerate(answers) if answer in labels}
    logprobs = _logprobs(predictor, [Example(questions[i], label) for i, label in guesses.items()])
    chosen = {
        i: (label, logprob)
        for (i, label), logprob in zip(guesses.items(), logprobs, strict=True)
        if logprob > math.log(0.5)
    }
    undecided = [i for i in range(len(questions)) if i not in chosen]
    step = max(1, _PAIRS // len(labels))
    for start in range(0, len(undecided), step):
        part = undecided[start : start + step]
        pairs = [Example(questions[i], label) for i in part for label in labels]
        table = np.reshape(_logprobs(predictor, pairs), (len(part), -1))
        for i, row in zip(part, table, strict=True):
            chosen[i] = labels[int(row.argmax())], float(row.max())
    return [chosen[i] for i in range(len(questions))]


def _logprobs(predictor: Predictor, examples: Sequence[Example]) -> list[float]:
    return [float(row.logprobs.sum()) for row in predictor.score(examples)] if examples else []
