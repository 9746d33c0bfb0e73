"""Every check that a cell scored under version 1 must pass to keep its results."""

from collections.abc import Callable

from trainables.rescoring import (
    answer_ends,
    batch_effects,
    boxed_answers,
    early_pruning,
    loaded_models,
    old_cautions,
    tokenization,
    word_counting,
)
from trainables.rescoring.stored_cell import StoredCell

CHECKS: tuple[Callable[[StoredCell], str | None], ...] = (
    tokenization.find_change,
    loaded_models.find_change,
    batch_effects.find_change,
    answer_ends.find_change,
    word_counting.find_change,
    old_cautions.find_change,
    boxed_answers.find_change,
    early_pruning.find_change,
)
