"""Putting rows that were learned into a model's context."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from search_spaces.errors import BadInput
from trainables.interfaces import Continuation, Example
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.scoring.context_predictor import ContextPrefix


def context_limit(window: int | None, most: int | None, reserve: int | None = None) -> int | None:
    """The tokens that a context may take, so that `reserve` are left for question and answer."""
    free = window and window - (reserve or min(window // 4, 1024))
    return min((n for n in (most, free) if n is not None), default=None)


def reading_order(rows: Sequence[Example], seed: int, episode: int) -> list[Example]:
    """An episode with text keeps its order, and any other is shuffled.

    Rows often come class by class, and the first classes would else be dropped whole.
    """
    if any(isinstance(row, Continuation) for row in rows):
        return list(rows)
    return [rows[i] for i in np.random.default_rng([seed, episode]).permutation(len(rows))]


def prefix_of(chat: ChatEncoder, rows: Sequence[Example]) -> ContextPrefix:
    """Examples become earlier turns, and texts are joined in order before the question."""
    text = "".join(row.question + row.answer for row in rows if isinstance(row, Continuation))
    examples = [row for row in rows if not isinstance(row, Continuation)]
    return ContextPrefix.from_document(chat, text, examples)


def newest_that_fit(
    chat: ChatEncoder, rows: list[Example], limit: int | None, advice: str
) -> list[Example]:
    """The most of the last rows whose prefix has at most `limit` tokens; `advice` if none do."""
    if limit is None:
        return rows

    def overflows(count: int) -> bool:
        return len(prefix_of(chat, rows[-count:]).ids) > limit

    # Doubling first, so that a stream far beyond the window is never tokenised whole.
    upper = 1
    while upper < len(rows) and not overflows(upper):
        upper *= 2
    count = bisect_left(range(1, min(upper, len(rows)) + 1), True, key=overflows)
    if not count:
        raise BadInput(
            f"not even one row fits a context of {limit} tokens; {advice}, or make the rows shorter"
        )
    return rows[-count:]
