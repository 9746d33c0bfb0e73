"""Every check that a cell scored under version 1 must pass to keep its results."""

from collections.abc import Callable

from trainables.rescoring import (
    answer_ends,
    boxed_answers,
    early_pruning,
    loaded_models,
    neighbours,
    scripts,
    shared_rows,
    tokens,
)
from trainables.rescoring.stored import StoredCell

CHECKS: tuple[Callable[[StoredCell], str | None], ...] = (
    tokens.changed,
    loaded_models.changed,
    neighbours.changed,
    answer_ends.changed,
    scripts.changed,
    shared_rows.changed,
    boxed_answers.changed,
    early_pruning.changed,
)
