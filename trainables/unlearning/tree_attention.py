"""Attention over prefix trees on CPU, without the keys that a block of queries cannot see.

torch computes every pair of a tree's tokens, and then masks most of them. A run of consecutive
tokens sees little beyond itself and its first token's ancestors, so each run gets only those keys.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from trainables.modeling.language_model import LanguageModel

_QUERIES = 48
# Gathering the keys costs more than it saves, unless it leaves less than this share of them.
_MOST_KEYS = 0.5


class TreeMask(Tensor):
    """An additive mask (rows, 1, width, width) under which torch's attention runs in blocks.

    To every other function it is the plain mask. It travels as an argument, so a block of the
    model that is computed again in the backward pass takes the same path.
    """

    queries: Tensor
    """(rows, blocks, queries): places among all rows' positions. The last may repeat."""
    keys: Tensor
    """(rows, blocks, keys): the same, with all that a block's queries see."""
    blocks: Tensor
    """(rows × blocks, 1, queries, keys): the mask between them."""

    @classmethod
    def wrap(cls, mask: Tensor) -> Self | Tensor:
        """The mask as it is, if blocks would not pay."""
        rows, _, width, _ = mask.shape
        queries = torch.arange(width + -width % _QUERIES).clamp(max=width - 1).view(-1, _QUERIES)
        by_block = mask[:, 0, queries]
        seen = (by_block > torch.finfo(mask.dtype).min).any(2)
        if (count := int(seen.sum(-1).max())) > _MOST_KEYS * width:
            return mask
        keys = seen.argsort(dim=-1, descending=True, stable=True)[..., :count]
        wrapped, starts = mask.as_subclass(cls), width * torch.arange(rows)[:, None, None]
        wrapped.queries, wrapped.keys = starts + queries, starts + keys
        wrapped.blocks = by_block.take_along_dim(keys[:, :, None], -1).flatten(0, 1)[:, None]
        return wrapped

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is scaled_dot_product_attention and isinstance(kwargs.get("attn_mask"), cls):
            return kwargs.pop("attn_mask").attend(*args, **kwargs)
        return Tensor.__torch_function__(func, (Tensor,), args, kwargs)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """`scaled_dot_product_attention` of tensors (rows, heads, width, features)."""

        def gather(values: Tensor, places: Tensor) -> Tensor:
            chosen = values.transpose(1, 2).flatten(0, 1).index_select(0, places.flatten())
            return chosen.unflatten(0, (-1, places.shape[-1])).transpose(1, 2)

        rows, heads, width, _ = query.shape
        parts = gather(query, self.queries), gather(key, self.keys), gather(value, self.keys)
        result = scaled_dot_product_attention(*parts, attn_mask=self.blocks, **options)
        by_position = result.transpose(1, 2).reshape(rows, -1, heads, value.shape[-1])
        return by_position[:, :width].transpose(1, 2)


@contextmanager
def attention_in_blocks(model: LanguageModel) -> Iterator[None]:
    """Within this, a packed pass that trains on CPU, without autocast, uses a `TreeMask`."""
    if model.device.type != "cpu" or model.bf16 or not torch.is_grad_enabled():
        yield
        return

    def wrap(_: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        mask = inputs.get("attention_mask")
        if isinstance(mask, Tensor) and mask.ndim == 4:
            return args, inputs | {"attention_mask": TreeMask.wrap(mask)}
        return args, inputs

    with model.module.base_model.register_forward_pre_hook(wrap, with_kwargs=True):
        yield
