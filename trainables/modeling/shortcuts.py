"""Which faster ways of running a model give what its own forward pass gives for a row alone.

Architectures vary too much to be listed, so each way is tried once, on a few tokens. What only
shows in long rows is read from the configuration instead: see `limits.py`.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.modeling import packing
from trainables.modeling.library_loop import decode_in_library
from trainables.modeling.packing import Ids

_log = logging.getLogger(__name__)

_ROWS = ((5, 6, *range(10, 30)), (5, 6, 31, 32, 33), (40, 41, 42, 43))
_STEPS = 3


@dataclass(frozen=True)
class Shortcuts:
    splits: bool
    """The head can be applied apart. Not where logits are scaled or capped."""
    packs: bool
    """Rows can share a prefix in a tree. Not with recurrence, or with ALiBi."""
    pads: bool
    """Rows can be padded on the right. Not where a token sees later ones, or other rows."""
    caches: bool
    """A row can be decoded from its cache, without reading it again for each token."""
    decodes_padded: bool
    """So can rows that are padded on the left. Not where the mask or `position_ids` is ignored."""


@torch.no_grad()
def find_shortcuts(module: Any) -> Shortcuts:
    head, inside = module.get_output_embeddings(), {}

    def logits(layout: packing.Layout) -> Tensor:
        inputs = {name: value.to(module.device) for name, value in layout.inputs.items()}
        return module(**inputs, use_cache=False).logits

    def at_tokens(layout: packing.Layout, values: Tensor) -> Tensor:
        return values.flatten(0, 1)[np.concatenate(layout.places)]

    padded, packed = packing.padded(_ROWS), packing.packed(_ROWS, 64, module.dtype)
    with module.base_model.register_forward_hook(lambda _, __, out: inside.update(out)):
        whole = logits(padded)
    states, together = inside.get("last_hidden_state"), at_tokens(padded, whole)
    splits = states is not None and _holds(lambda: torch.equal(head(states), whole))
    stateless = not getattr(module, "_is_stateful", False)
    if stateless and _holds(lambda: _alike(at_tokens(packed, logits(packed)), together)):
        # Each row had other neighbours, places and masks in the two passes.
        return Shortcuts(splits, packs=True, pads=True, caches=True, decodes_padded=True)
    alone = [logits(packing.padded([row]))[0] for row in _ROWS]
    pads = _alike(together, torch.cat(alone))
    decodes_padded = pads and _holds(lambda: _decodes_alike(module, _ROWS, alone))
    caches = decodes_padded or _holds(lambda: _decodes_alike(module, _ROWS[:1], alone[:1]))
    return Shortcuts(splits, False, pads, caches, decodes_padded)


def _decodes_alike(module: Any, rows: Sequence[Ids], alone: Sequence[Tensor]) -> bool:
    """Whether the rows' last logits come out the same when their last tokens are fed one by one."""
    seen: list[Tensor] = []

    def next_tokens(logits: Tensor) -> list[int]:
        seen.append(logits)
        return [row[len(seen) - _STEPS] for row in rows]

    decode_in_library(module, [row[: 1 - _STEPS] for row in rows], _STEPS, next_tokens)
    return _alike(torch.stack(seen, 1), torch.stack([each[-_STEPS:] for each in alone]))


def _alike(logits: Tensor, expected: Tensor) -> bool:
    found, expected = logits.log_softmax(-1), expected.log_softmax(-1)
    return bool((found - expected).abs().max() <= 2e-4 * (expected.max() - expected.min()))


def _holds(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
        _log.debug("The model rejects a shortcut: %s", error)
        return False
