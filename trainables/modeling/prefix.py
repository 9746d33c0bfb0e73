"""The keys and values of tokens that were read once, and passes that go on from them.

Where the model can be packed, all that follows the prefix shares one row with it, each sequence
seeing only the prefix and itself. The prefix is then never copied for a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.modeling import packing
from trainables.modeling.generation import likeliest
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.limits import Limits
from trainables.modeling.packing import Ids
from trainables.modeling.replies import Choice, Replies

# Attention's mask and scores grow with a chunk's length times all that was read before it.
_CHUNK = 2048

_resumes: WeakKeyDictionary[LanguageModel, bool] = WeakKeyDictionary()


@dataclass(frozen=True)
class Prefix:
    layers: Sequence[tuple[Tensor, Tensor]]
    """Keys and values, each (1, heads, tokens, features)."""

    @classmethod
    @torch.no_grad()
    def read(cls, model: LanguageModel, ids: Ids) -> Self:
        model.check([ids])
        cache, chunk = DynamicCache(), min(_CHUNK, model.batch_tokens)
        with model.autocast():
            for start in range(0, len(ids), chunk):
                _forward(model, cache, input_ids=torch.tensor([ids[start : start + chunk]]))
        return cls([(layer.keys, layer.values) for layer in _layers(cache)])

    def __len__(self) -> int:
        return self.layers[0][0].shape[2] if self.layers else 0

    def states(self, model: LanguageModel, sequences: Sequence[Ids]) -> list[Tensor]:
        """For each sequence, the head's input (tokens, features). Differentiable."""
        if len(sequences) > 1 and not self._shares_a_row(model, sum(map(len, sequences))):
            return [self.states(model, [ids])[0] for ids in sequences]
        return self._entered(model, self._cache(), sequences)[0]

    @torch.no_grad()
    def continued(
        self,
        model: LanguageModel,
        prompts: Sequence[Ids],
        max_new_tokens: int,
        choose: Choice = likeliest,
    ) -> list[list[int]]:
        """Each prompt's continuation, up to but without what ends it. Call in autocast."""
        width = sum(len(prompt) + max_new_tokens for prompt in prompts)
        numbers = list(range(len(prompts)))
        limits = [model.limits.room(len(self) + len(ids), max_new_tokens) for ids in prompts]
        replies = Replies(model, limits, [True] * len(prompts), choose)
        for rows in [numbers] if self._shares_a_row(model, width) else [[i] for i in numbers]:
            cache = self._cache()
            found, mask = self._entered(model, cache, [prompts[i] for i in rows])
            states = torch.stack([own[-1] for own in found])
            for step in range(max_new_tokens):
                tokens = replies.extend(rows, model.head(states))
                if not (going := replies.going(rows)):
                    break
                rows, inputs = [rows[i] for i in going], {}
                if mask is not None:
                    others = torch.finfo(mask.dtype).min * (1 - torch.eye(len(rows))).to(mask)
                    mask = torch.cat([mask[going], others], 1)
                    depths = torch.tensor([[len(self) + len(prompts[i]) + step for i in rows]])
                    inputs = {"attention_mask": mask[None, None], "position_ids": depths}
                ids = torch.tensor([[tokens[i] for i in going]])
                states = _forward(model, cache, input_ids=ids, **inputs)
        return replies.tokens

    def _entered(
        self, model: LanguageModel, cache: DynamicCache, sequences: Sequence[Ids]
    ) -> tuple[list[Tensor], Tensor | None]:
        """Their states and, if they are several, the mask (sequences, row) of each last token."""
        model.check(sequences)
        model.limits.check(len(self) + max(map(len, sequences)))
        if len(sequences) == 1:
            return [_forward(model, cache, input_ids=torch.tensor(sequences))], None
        layout = packing.packed(sequences, sum(map(len, sequences)), model.module.dtype)
        mask = torch.nn.functional.pad(layout.inputs["attention_mask"], (len(self), 0))
        depths = layout.inputs["position_ids"] + len(self)
        inputs = layout.inputs | {"attention_mask": mask, "position_ids": depths}
        states = _forward(model, cache, **inputs)
        last = [int(places[-1]) for places in layout.places]
        return [states[places] for places in layout.places], mask[0, 0, last]

    def _cache(self) -> DynamicCache:
        cache = DynamicCache()
        for number, (keys, values) in enumerate(self.layers):
            cache.update(keys, values, number)
        return cache

    def _shares_a_row(self, model: LanguageModel, width: int) -> bool:
        limits = model.limits.local, model.limits.batched
        return model.shares_prefixes(1) and all(len(self) + width <= n for n in limits if n)


def keeps_prefixes(model: LanguageModel) -> bool:
    """Whether going on from keys and values equals a whole pass. It is tried, once a model."""
    if model not in _resumes:
        _resumes[model] = has_keys_and_values(model.module) and _goes_on_alike(model)
    return _resumes[model]


def has_keys_and_values(module: Any) -> bool:
    """Recurrent models have none, and LongRoPE's keys depend on the length of the whole text."""
    return not getattr(module, "_is_stateful", False) and not Limits.of(module.config).short


@torch.no_grad()
def _goes_on_alike(model: LanguageModel) -> bool:
    ids = tuple(range(5, 17))
    whole = model.forward(input_ids=torch.tensor([ids]), use_cache=False)[0, 8:]
    try:
        cache = DynamicCache()
        _forward(model, cache, input_ids=torch.tensor([ids[:8]]))
        prefix = Prefix([(layer.keys, layer.values) for layer in _layers(cache)])
        error = (prefix.states(model, [ids[8:]])[0] - whole).abs().max()
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError):
        return False
    # Weights that have diverged are for the scores to show.
    return not error > 1e-3 * whole.abs().max()


def _layers(cache: DynamicCache) -> Sequence[Any]:
    return cache.layers


def _forward(model: LanguageModel, cache: DynamicCache, **inputs: Tensor) -> Tensor:
    return model.forward(**inputs, cache=cache, use_cache=True)[0]
