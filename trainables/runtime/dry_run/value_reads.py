"""Whether an error could depend on the values of a model's weights."""

import re
import sys
import traceback
from collections.abc import Callable, Collection
from itertools import takewhile
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from trainables.plugins.tracebacks import is_users, package_of, users_lines

# These bring a tensor's values into Python.
_READS = re.compile(
    r"__(bool|int|float|index|array|format|repr|contains)__|item|tolist|numpy|equal|allclose"
)
# With these, the values decide the result's shape or whether there is an error.
_DEPENDS = re.compile(
    r"nonzero|argwhere|masked_select|unique.*|bincount|repeat_interleave|multinomial|bernoulli"
    r"|linalg_.*|cholesky.*|inverse|svd.*|binary_cross_entropy|one_hot|histc|_assert.*"
)
# These modules read masks and lengths, and hand no value on.
_RUNS_THE_MODEL = re.compile(
    r"transformers|peft|trainables\.(unlearning\.(batch|tree_attention)"
    r"|modeling\.(forward|loading|language_model))"
)


class ValueReads(TorchFunctionMode):
    """Notes whether the values in any tensor have had a way to steer the code that runs within.

    Until they have, the code does the same for all weights of the same shapes. So an error on the
    base model would also come on the model that is yet to be fine-tuned from it.
    """

    def __init__(self, packages: Collection[str]) -> None:
        """Build it in the function that enters it. That function's callers are not the plug-in."""
        super().__init__()
        self._packages, self._entered_in = packages, sys._getframe(1)
        self._by_user = self._by_us = False

    def could_cause(self, error: BaseException, is_given_numbers: bool) -> bool:
        """`is_given_numbers` says that we may pass the plug-in what we read, such as a loss."""
        gets_ours = is_given_numbers or not users_lines(error, self._packages)
        return self._by_user or (self._by_us and gets_ours)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        selects = name in ("__getitem__", "__setitem__") and _has_mask(args[1])
        if selects or _DEPENDS.fullmatch(name) or (name == "where" and len(args) == 1):
            self._note()
        result = func(*args, **(kwargs or {}))
        if _READS.fullmatch(name):
            self._note()
        return result

    def _note(self) -> None:
        caller = sys._getframe(2)
        frames = (frame for frame, _ in traceback.walk_stack(caller))
        inner = list(takewhile(lambda frame: frame is not self._entered_in, frames))
        reader = next((frame for frame in inner if package_of(frame) != "torch"), None)
        module = str(reader.f_globals.get("__name__")) if reader else ""
        if not _RUNS_THE_MODEL.match(module):
            self._by_us = True
            self._by_user |= any(is_users(frame, self._packages) for frame in inner)


def _has_mask(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return any(isinstance(part, torch.Tensor) and part.dtype == torch.bool for part in parts)
