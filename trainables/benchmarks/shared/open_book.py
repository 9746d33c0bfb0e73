"""Asking a model with the rows that it has learned in its context."""

from collections.abc import Callable, Sequence
from typing import Any

from search_spaces.schema.benchmarks.context import ContextSettings
from trainables.interfaces import Episode, Predictor

Episodes = Callable[[], Sequence[Episode]]


def with_context(
    predictor: Predictor, settings: ContextSettings, episodes: Episodes, episode: int
) -> Predictor:
    """The predictor to ask after episode number `episode`.

    With an open book, a bare model gets the newest rows since the last fresh start, in the order
    that `in_context` gives them on seed 0. A method that brings a context of its own keeps that.
    """
    if not settings.open_book:
        return predictor
    # These import torch, which the report does without.
    from trainables.modeling.scoring import context_rows
    from trainables.modeling.scoring.context_predictor import ContextPredictor
    from trainables.modeling.scoring.predictor import ModelPredictor

    if type(predictor) is not ModelPredictor:
        return predictor
    model, so_far = predictor.model, episodes()[: episode + 1]
    start = max((i for i, each in enumerate(so_far) if each.fresh_start), default=0)
    rows = [
        row
        for number, each in enumerate(so_far[start:])
        for row in context_rows.reading_order(each.learn, 0, number)
    ]
    limit = context_rows.context_limit(model.window, settings.context_tokens)
    rows = context_rows.newest_that_fit(model.chat, rows, limit, "raise benchmark.context_tokens")
    return ContextPredictor(model, context_rows.prefix_of(model.chat, rows), predictor.world)


def context_data(settings: ContextSettings, episodes: Episodes) -> dict[str, Any]:
    """What an open book adds to `Benchmark.test_data`: its scores depend on the training rows."""
    return {"context": episodes()} if settings.open_book else {}
