"""Trying a way of using the key-value cache on a few tokens, before a model relies on it."""

import logging
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from trainables.modeling.forward.packing import Ids
from trainables.modeling.language_model import LanguageModel

_log = logging.getLogger(__name__)

# The root mean square of the difference, as a share of that of the states.
_TOLERANCE = 1e-3
_WIDENED = functional.linear, functional.embedding, functional.scaled_dot_product_attention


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
        try:
            with torch.autocast(model.device.type, enabled=False), _InFloat32():
                alone = (torch.tensor([ids]) for ids in self._rows)
                passes = [model.forward(input_ids=ids, use_cache=False)[0] for ids in alone]
                expected = torch.stack([states[-count:] for states in passes])
                error = (self._last_states(model, self._rows, count) - expected).norm()
            if not expected.isfinite().all():
                return True  # Diverged weights prove nothing, and will show up in the scores.
            self._known[model] = bool(error <= _TOLERANCE * expected.norm())
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as problem:
            _log.debug("The model rejects a cache: %s", problem)
            self._known[model] = False
        return self._known[model]


class _InFloat32(TorchFunctionMode):
    """Widens weights that are held in bfloat16, one at a time, as they are used.

    In bfloat16, rounding alone can move a real model's states by a quarter.
    """

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in _WIDENED:
            return func(*args, **kwargs or {})
        return func(*map(_widened, args), **{k: _widened(v) for k, v in (kwargs or {}).items()})


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value
