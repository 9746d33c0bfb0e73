"""Every check that a cell scored under version 1 must pass to keep its results."""

from collections.abc import Callable

from trainables.rescoring import answer_ends, loaded_models, neighbours, scripts, tokens
from trainables.rescoring.stored import StoredCell

CHECKS: tuple[Callable[[StoredCell], str | None], ...] = (
    tokens.changed,
    loaded_models.changed,
    neighbours.changed,
    answer_ends.changed,
    scripts.changed,
)
