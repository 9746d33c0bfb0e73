"""Trying a way of using the key-value cache on a few tokens, before a model relies on it."""

import logging
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from trainables.modeling.forward.packing import Ids
from trainables.modeling.language_model import LanguageModel

_log = logging.getLogger(__name__)

# The root mean square of the difference, as a share of that of the states.
_TOLERANCE, _BF16_TOLERANCE = 1e-3, 5e-2


class CacheProbe:
    """Whether `last_states` gives for a model what plain passes over `rows` give, found once.

    `last_states(model, rows, count)` returns (rows, count, features): the head's input at the last
    `count` tokens of each row.
    """

    def __init__(
        self, last_states: Callable[[LanguageModel, Sequence[Ids], int], Tensor], *rows: Ids
    ) -> None:
        self._last_states, self._rows = last_states, rows
        self._known: WeakKeyDictionary[LanguageModel, bool] = WeakKeyDictionary()

    @torch.no_grad()
    def __call__(self, model: LanguageModel, count: int = 3) -> bool:
        if model in self._known:
            return self._known[model]
        # The test is sharper in float32, which weights that are held in bfloat16 rule out.
        narrow = any(weight.dtype == torch.bfloat16 for weight in model.module.parameters())
        with model.autocast() if narrow else torch.autocast(model.device.type, enabled=False):
            alone = (torch.tensor([ids]) for ids in self._rows)
            passes = [model.forward(input_ids=ids, use_cache=False)[0, -count:] for ids in alone]
            expected = torch.stack(passes).float()
            if not expected.isfinite().all():
                return True  # Diverged weights prove nothing, and will show up in the scores.
            try:
                error = (self._last_states(model, self._rows, count) - expected).norm()
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as problem:
                _log.debug("The model rejects a cache: %s", problem)
                error = torch.tensor(torch.inf)
        tolerance = _BF16_TOLERANCE if narrow else _TOLERANCE
        self._known[model] = float(error) <= tolerance * float(expected.norm())
        return self._known[model]
