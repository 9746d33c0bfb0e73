"""Every check that a cell scored under version 1 must pass to keep its results."""

from collections.abc import Callable

from trainables.rescoring import loaded_models, tokens
from trainables.rescoring.stored import StoredCell

CHECKS: tuple[Callable[[StoredCell], str | None], ...] = (tokens.changed, loaded_models.changed)
