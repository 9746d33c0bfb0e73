"""Every check that a cell scored under an earlier version must pass to keep its results."""

from collections.abc import Callable

from trainables.rescoring import (
    answer_ends,
    batch_effects,
    boxed_answers,
    early_pruning,
    loaded_models,
    old_cautions,
    rounded_weights,
    tokenization,
    word_counting,
)
from trainables.rescoring.stored_cell import StoredCell

Check = Callable[[StoredCell], str | None]

_BY_VERSION: dict[int, tuple[Check, ...]] = {
    2: (
        tokenization.find_change,
        loaded_models.find_change,
        batch_effects.find_change,
        answer_ends.find_change,
        word_counting.find_change,
        old_cautions.find_change,
        boxed_answers.find_change,
        early_pruning.find_change,
    ),
    3: (rounded_weights.find_change,),
}
"""Each version of the scoring → the checks for the fixes that it brought."""


def checks_since(version: int) -> list[Check]:
    return [check for fixed, checks in _BY_VERSION.items() if fixed > version for check in checks]
