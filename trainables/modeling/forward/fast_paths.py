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

from trainables.modeling.forward import packing
from trainables.modeling.forward.generate_loop import run_generate_loop
from trainables.modeling.forward.packing import Ids
from trainables.modeling.transformers_compat import is_stateful

_log = logging.getLogger(__name__)

_ROWS = ((5, 6, *range(10, 30)), (5, 6, 31, 32, 33), (40, 41, 42, 43))
_STEPS = 3


@dataclass(frozen=True)
class FastPaths:
    """Which faster ways of running a model leave its results unchanged."""

    separate_head: bool
    """The head can be applied to the last hidden states, unless logits are scaled or capped."""
    prefix_trees: bool
    """Rows can share a prefix in a tree, unless the model is recurrent or uses ALiBi."""
    right_padding: bool
    """Rows can be padded on the right, unless a token sees later tokens or other rows."""
    cache: bool
    """A row can be decoded from its cache, without reading it again for each token."""
    left_padding: bool
    """Left-padded rows can be decoded together, unless the mask or `position_ids` is ignored."""


@torch.no_grad()
def probe_fast_paths(module: Any) -> FastPaths:
    """Try each fast path on three short rows, and compare it with plain forward passes."""
    head, outputs = module.get_output_embeddings(), {}

    def logits(layout: packing.BatchLayout) -> Tensor:
        inputs = {name: value.to(module.device) for name, value in layout.inputs.items()}
        return module(**inputs, use_cache=False).logits

    def at_tokens(layout: packing.BatchLayout, values: Tensor) -> Tensor:
        return values.flatten(0, 1)[np.concatenate(layout.token_indices)]

    padded, packed = packing.pad_right(_ROWS), packing.pack_trees(_ROWS, 64, module.dtype)
    with module.base_model.register_forward_hook(lambda _, __, out: outputs.update(out)):
        padded_logits = logits(padded)
    states, together = outputs.get("last_hidden_state"), at_tokens(padded, padded_logits)
    splits = states is not None and _succeeds(lambda: torch.equal(head(states), padded_logits))
    stateless = not is_stateful(module)
    if stateless and _succeeds(lambda: _are_close(at_tokens(packed, logits(packed)), together)):
        # Each row had other neighbours, places and masks in the two passes.
        return FastPaths(splits, True, True, True, True)
    alone = [logits(packing.pad_right([row]))[0] for row in _ROWS]
    pads = _are_close(together, torch.cat(alone))
    decodes_padded = pads and _succeeds(lambda: _cache_agrees(module, _ROWS, alone))
    caches = decodes_padded or _succeeds(lambda: _cache_agrees(module, _ROWS[:1], alone[:1]))
    return FastPaths(splits, False, pads, caches, decodes_padded)


def _cache_agrees(module: Any, rows: Sequence[Ids], alone: Sequence[Tensor]) -> bool:
    """Whether the rows' last logits come out the same when their last tokens are fed one by one."""
    seen: list[Tensor] = []

    def next_tokens(logits: Tensor) -> list[int]:
        seen.append(logits)
        return [row[len(seen) - _STEPS] for row in rows]

    run_generate_loop(module, [row[: 1 - _STEPS] for row in rows], _STEPS, next_tokens)
    return _are_close(torch.stack(seen, 1), torch.stack([logits[-_STEPS:] for logits in alone]))


def _are_close(logits: Tensor, expected: Tensor) -> bool:
    actual, expected = logits.log_softmax(-1), expected.log_softmax(-1)
    return bool((actual - expected).abs().max() <= 2e-4 * (expected.max() - expected.min()))


def _succeeds(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
        _log.debug("The model rejects a fast path: %s", error)
        return False
