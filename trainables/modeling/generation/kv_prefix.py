"""The attention keys and values of a prefix, computed once, and passes that continue from them.

Where the model can be packed, all that follows the prefix shares one row with it, each sequence
seeing only the prefix and itself. The prefix is then never copied for a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.modeling.forward import packing
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import select_greedy
from trainables.modeling.generation.prefill import Layers, cache_of, continues_from_cache, read_text
from trainables.modeling.generation.state import GenerationState, TokenSelector
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.transformers_compat import is_stateful


@dataclass(frozen=True)
class KVPrefix:
    """A read-only key-value cache for the tokens that many sequences begin with.

        prefix = KVPrefix.compute(model, document_ids)
        with model.autocast():
            answers = prefix.generate(model, question_ids, max_new_tokens=32)

    The keys and values may be trained tensors too, as in Cartridges. See `supports_kv_prefix`.
    """

    layers: Layers
    """Keys and values, each (1, heads, tokens, features)."""

    @classmethod
    @torch.no_grad()
    def compute(cls, model: LanguageModel, ids: Ids) -> Self:
        model.check([ids])
        with model.autocast():
            return cls(read_text(model, ids)[0])

    def __len__(self) -> int:
        return self.layers[0][0].shape[2] if self.layers else 0

    def states(self, model: LanguageModel, sequences: Sequence[Ids]) -> list[Tensor]:
        """For each sequence, the head's input (tokens, features). Differentiable."""
        if len(sequences) > 1 and not self._fits_one_row(model, sum(map(len, sequences))):
            return [self.states(model, [ids])[0] for ids in sequences]
        return self._prefill(model, cache_of(self.layers), sequences)[0]

    @torch.no_grad()
    def generate(
        self,
        model: LanguageModel,
        prompts: Sequence[Ids],
        max_new_tokens: int,
        choose: TokenSelector = select_greedy,
    ) -> list[list[int]]:
        """Each prompt's continuation, up to but without what ends it. Call in autocast."""
        width = sum(len(prompt) + max_new_tokens for prompt in prompts)
        numbers = list(range(len(prompts)))
        limits = [model.limits.token_budget(len(self) + len(p), max_new_tokens) for p in prompts]
        state = GenerationState(model, limits, [True] * len(prompts), choose)
        for rows in [numbers] if self._fits_one_row(model, width) else [[i] for i in numbers]:
            cache = cache_of(self.layers)
            prefilled, mask = self._prefill(model, cache, [prompts[i] for i in rows])
            states = torch.stack([row[-1] for row in prefilled])
            for step in range(max_new_tokens):
                tokens = state.extend(rows, model.head(states))
                if not (active := state.unfinished(rows)):
                    break
                rows, inputs = [rows[i] for i in active], {}
                if mask is not None:
                    others = torch.finfo(mask.dtype).min * (1 - torch.eye(len(rows))).to(mask)
                    mask = torch.cat([mask[active], others], 1)
                    positions = torch.tensor([[len(self) + len(prompts[i]) + step for i in rows]])
                    inputs = {"attention_mask": mask[None, None], "position_ids": positions}
                ids = torch.tensor([[tokens[i] for i in active]])
                states = _forward(model, cache, input_ids=ids, **inputs)
        return state.tokens

    def _prefill(
        self, model: LanguageModel, cache: DynamicCache, sequences: Sequence[Ids]
    ) -> tuple[list[Tensor], Tensor | None]:
        """Run the sequences after the prefix, and return each one's states.

        For several sequences, also return the attention mask (sequences, row) of their last tokens.
        """
        model.check(sequences)
        model.limits.check(len(self) + max(map(len, sequences)))
        if len(sequences) == 1:
            return [_forward(model, cache, input_ids=torch.tensor(sequences))], None
        layout = packing.pack_trees(sequences, sum(map(len, sequences)), model.module.dtype)
        mask = torch.nn.functional.pad(layout.inputs["attention_mask"], (len(self), 0))
        positions = layout.inputs["position_ids"] + len(self)
        inputs = layout.inputs | {"attention_mask": mask, "position_ids": positions}
        states = _forward(model, cache, **inputs)
        last = [int(indices[-1]) for indices in layout.token_indices]
        return [states[indices] for indices in layout.token_indices], mask[0, 0, last]

    def _fits_one_row(self, model: LanguageModel, width: int) -> bool:
        limits = model.limits.sliding_window, model.limits.max_batched
        return model.shares_prefixes(1) and all(len(self) + width <= n for n in limits if n)


def supports_kv_prefix(model: LanguageModel) -> bool:
    """Whether continuing from a cache equals a full pass. Each model is probed once."""
    return has_kv_cache(model.module) and continues_from_cache(model)


def has_kv_cache(module: Any) -> bool:
    """Recurrent models have none, and LongRoPE's keys depend on the length of the whole text."""
    return not is_stateful(module) and not LengthLimits.from_config(module.config).longrope_switch


def _forward(model: LanguageModel, cache: DynamicCache, **inputs: Tensor) -> Tensor:
    return model.forward(**inputs, cache=cache, use_cache=True)[0]
