"""Reading prompts: their attention keys and values, and the state that predicts the next token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.modeling.forward.packing import Ids, common_prefix_length, pad_left
from trainables.modeling.generation.cache_probe import CacheProbe
from trainables.modeling.language_model import LanguageModel

# Each layer's keys and values, both (rows, heads, tokens, features).
Layers = Sequence[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Prefilled:
    """Some of the prompts, read together."""

    rows: list[int]
    """Their places among all the prompts."""
    states: Tensor
    """(rows, features): the head's input at each one's last token."""
    layers: Iterator[tuple[Tensor, Tensor]]
    """Keys and values, padded on the left. They are made a layer at a time, to save memory."""


def prefill(model: LanguageModel, prompts: Sequence[Ids]) -> Iterator[Prefilled]:
    """Read every prompt once, in passes of bounded size. Call in autocast.

    Short prompts are packed. Long ones are read in sorted order, and one that shares most of its
    tokens with the one before goes on from there. Sharing less would not pay, since going on from
    a cache needs a mask, under which attention does twice the work.
    """
    chunk, longest = model.batch_sizes.chunk, max(map(len, prompts))
    # LongRoPE would encode a text's first chunk as that of a short text.
    if longest > chunk and (model.limits.longrope_switch or not continues_from_cache(model)):
        chunk = longest
    if short := [row for row, ids in enumerate(prompts) if len(ids) <= chunk]:
        for batch in model.batches([prompts[row] for row in short]):
            yield _read_together(model, prompts, [short[i] for i in batch])
    previous: Ids = ()
    layers: Layers = ()
    for row in sorted(set(range(len(prompts))) - set(short), key=prompts.__getitem__):
        ids = prompts[row]
        shared = common_prefix_length([previous, ids[:-1]])
        shared *= 2 * shared >= len(ids)
        layers = [(k[:, :, :shared], v[:, :, :shared]) for k, v in layers if shared]
        layers, states = read_text(model, ids[shared:], layers)
        yield Prefilled([row], states, iter(layers))
        previous = ids


def read_text(model: LanguageModel, ids: Ids, earlier: Layers = ()) -> tuple[Layers, Tensor]:
    """Read a text of any length after `earlier`, in chunks. Call in autocast.

    Returns the keys and values of both, and the head's input (1, features) at the last token.
    """
    sizes, cache, states = model.batch_sizes, cache_of(earlier), torch.empty(0)
    start, size = 0, sizes.chunk if earlier else sizes.causal
    while start < len(ids):
        chunk = torch.tensor([ids[start : start + size]])
        states = model.forward(input_ids=chunk, cache=cache, use_cache=True)[:, -1].clone()
        start, size = start + size, sizes.chunk
    return keys_and_values(cache), states


class _NarrowCache(DynamicCache):
    """Rotary embeddings leave keys in float32, which autocast would round at every use."""

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> Any:
        if torch.is_autocast_enabled(device := keys.device.type):
            dtype = torch.get_autocast_dtype(device)
            keys, values = keys.to(dtype), values.to(dtype)
        return super().update(keys, values, *args, **kwargs)


def cache_of(layers: Layers) -> DynamicCache:
    """A cache that begins with `layers`, and leaves them as they are when it grows."""
    cache = _NarrowCache()
    for number, (keys, values) in enumerate(layers):
        cache.update(keys, values, number)
    return cache


def keys_and_values(cache: Any) -> Layers:
    return [(layer.keys, layer.values) for layer in cache.layers]


def _read_together(model: LanguageModel, prompts: Sequence[Ids], rows: list[int]) -> Prefilled:
    layout, cache = model.layout([prompts[row] for row in rows]), _NarrowCache()
    indices, _ = pad_left([tuple(row.tolist()) for row in layout.token_indices], model.device)
    states = model.forward(**layout.inputs, cache=cache, use_cache=True)

    def by_prompt(part: Tensor) -> Tensor:
        """(trees, heads, width, features) → (prompts, heads, longest prompt, features)."""
        return part.transpose(1, 2).flatten(0, 1)[indices].transpose(1, 2)

    layers = ((by_prompt(keys), by_prompt(values)) for keys, values in keys_and_values(cache))
    return Prefilled(rows, states.flatten(0, 1)[indices[:, -1]], layers)


def _last_states(model: LanguageModel, rows: Sequence[Ids], count: int) -> Tensor:
    [ids] = rows
    cache = cache_of(read_text(model, ids[:-count])[0])
    return model.forward(input_ids=torch.tensor([ids[-count:]]), cache=cache, use_cache=True)


continues_from_cache = CacheProbe(_last_states, tuple(range(5, 17)))
