"""A finished model's answers to a few rows, since metrics miss gibberish and invention."""

from typing import Any

from trainables.interfaces import Benchmark, Continuation, Example, Predictor, question_of
from trainables.modeling.language_model import LanguageModel

_NEW_TOKENS = 48
_WORDS = 24


def sample_generations(
    benchmark: Benchmark, predictor: Predictor, model: LanguageModel
) -> list[dict[str, Any]]:
    """Answer the benchmark's `showcase` rows, except those too long to leave room for an answer."""
    samples, questions = [], []
    for side, rows in benchmark.showcase().items():
        for row in map(_as_question, rows):
            question = question_of(row)
            free = (model.window or 2**30) - len(model.chat.prompt(question))
            if free >= _NEW_TOKENS:
                samples.append({"side": side, "question": row.question, "answer": row.answer})
                questions.append(question)
    try:
        texts = predictor.generate(questions, _NEW_TOKENS) if questions else []
    except NotImplementedError:
        return []  # A plug-in's predictor need only do what its benchmark's scores ask for.
    return [row | {"generation": text.strip()} for row, text in zip(samples, texts, strict=True)]


def _as_question(row: Example) -> Example:
    """A document is shown as its first words and their sequel."""
    if not isinstance(row, Continuation) or row.question:
        return row
    words = row.answer.split()[: 2 * _WORDS]
    half = (len(words) + 1) // 2
    return Continuation(" ".join(words[:half]), " ".join(words[half:]))
