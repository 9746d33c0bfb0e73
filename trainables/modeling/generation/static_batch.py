"""A batch that is decoded in tensors of a fixed size, so that a step allocates no cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer

from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.cache_probe import CacheProbe
from trainables.modeling.generation.prefill import prefill
from trainables.modeling.language_model import LanguageModel

# The memory-efficient attention kernel copies a mask whose rows are not aligned.
_ALIGNMENT = 16


class StaticBatch:
    """Prompts that have been read, with room in the cache for `room` more tokens each.

        batch = StaticBatch(model, prompts, room=1, whole_width=False)
        batch.append(model.head(batch.first_states).argmax(-1))
        states = batch.forward()

    Rows are padded on the left, so all write to the same column. With `whole_width`, every step has
    the same shapes and addresses, as a graph needs. Without it, a step reads only the columns in
    use. Call everything in autocast, and see `supports_static_batch`.
    """

    def __init__(
        self, model: LanguageModel, prompts: Sequence[Ids], room: int, whole_width: bool
    ) -> None:
        self._model, device = model, model.device
        self.used = max(map(len, prompts))
        """Columns that hold a token of some row."""
        needed = self.used + room
        self.width = min([needed + -needed % _ALIGNMENT, *_width_limits(model)])
        self._whole_width = whole_width
        self._column = torch.tensor([self.used - 1], device=device)
        self._layers: list[_StaticLayer] = []
        self.first_states = self._read(prompts)
        """(rows, features): the head's input at each prompt's last token."""
        lengths = torch.tensor([[len(ids)] for ids in prompts], device=device)
        self._ids, self._positions = torch.zeros_like(lengths), lengths - 1
        columns, dtype = torch.arange(self.width, device=device), self._layers[0].keys.dtype
        hidden = (columns < self.used - lengths) | (columns >= self.used)
        mask = torch.zeros(hidden.shape, dtype=dtype, device=device)
        self._mask = mask.masked_fill_(hidden, torch.finfo(dtype).min)[:, None, None]

    def append(self, tokens: Tensor) -> None:
        """Give each row its next token (rows,). The host does not wait for the device."""
        self._ids.copy_(tokens[:, None])
        self._positions.add_(1)
        self._column.add_(1)
        self._mask[..., self.used].zero_()
        self.used += 1

    def forward(self) -> Tensor:
        """(rows, features): the head's input at the tokens appended last. It may be repeated."""
        visible = self.width if self._whole_width else self.used
        for layer in self._layers:
            layer.visible, layer.earlier = visible, self.used - 1
        return self._model.forward(
            input_ids=self._ids,
            position_ids=self._positions,
            attention_mask=self._mask[..., :visible],
            cache=Cache(layers=list(self._layers)),
            use_cache=True,
        )[:, -1]

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows. This moves every tensor, so a graph of `forward` is void."""
        self._ids, self._positions = self._ids[rows], self._positions[rows]
        self._mask = self._mask[rows]
        for layer in self._layers:
            layer.batch_select_indices(rows)

    def _read(self, prompts: Sequence[Ids]) -> Tensor:
        device, order, states = self._model.device, [], []
        for part in prefill(self._model, prompts):
            rows = torch.tensor(part.rows, device=device)
            for number, (keys, values) in enumerate(part.layers):
                if number == len(self._layers):
                    room = (self._allocate(len(prompts), like) for like in (keys, values))
                    self._layers.append(_StaticLayer(self._column, *room))
                layer, columns = self._layers[number], slice(self.used - keys.shape[2], self.used)
                layer.keys[rows, :, columns] = keys.to(layer.keys.dtype)
                layer.values[rows, :, columns] = values.to(layer.values.dtype)
            order += part.rows
            states.append(part.states)
        return torch.cat(states)[torch.tensor(order).argsort().to(device)]

    def _allocate(self, rows: int, like: Tensor) -> Tensor:
        # Rotary embeddings leave keys in float32, which autocast would round at every step.
        narrow = (
            self._model.bf16
            and torch.is_autocast_enabled(like.device.type)
            and like.dtype == torch.float32
        )
        dtype = torch.get_autocast_dtype(like.device.type) if narrow else like.dtype
        return like.new_zeros((rows, like.shape[1], self.width, like.shape[3]), dtype=dtype)


class _StaticLayer(DynamicLayer):
    """One layer's keys and values, written in place at `column`."""

    keys: Tensor
    values: Tensor

    def __init__(self, column: Tensor, keys: Tensor, values: Tensor) -> None:
        super().__init__()
        self.keys, self.values, self.is_initialized = keys, values, True
        self.column, self.visible, self.earlier = column, 0, keys.shape[2]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.keys.index_copy_(2, self.column, keys.to(self.keys.dtype))
        self.values.index_copy_(2, self.column, values.to(self.values.dtype))
        return self.keys[:, :, : self.visible], self.values[:, :, : self.visible]

    def get_seq_length(self) -> int:
        return self.earlier


def supports_static_batch(model: LanguageModel, width: int) -> bool:
    """Whether a `StaticBatch` of so many columns gives each row what it would get alone."""
    fits = all(width <= limit for limit in _width_limits(model))
    return fits and model.fast_paths.prefix_trees and _probe(model)


def _width_limits(model: LanguageModel) -> list[int]:
    limits = model.limits
    return [n for n in (limits.window, limits.sliding_window, limits.max_batched) if n]


def _last_states(model: LanguageModel, rows: Sequence[Ids], count: int) -> Tensor:
    batch = StaticBatch(model, [ids[: 1 - count] for ids in rows], count - 1, whole_width=True)
    states = [batch.first_states]
    for place in range(1 - count, 0):
        batch.append(torch.tensor([ids[place] for ids in rows], device=model.device))
        states.append(batch.forward())
    return torch.stack(states, 1)


_probe = CacheProbe(_last_states, tuple(range(5, 17)), (5, 6, 31, 32, 33))
