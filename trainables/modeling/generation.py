"""Greedy decoding."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, GenerationConfig

from trainables.modeling.language_model import LanguageModel
from trainables.modeling.packing import Ids


@torch.no_grad()
def greedy(model: LanguageModel, prompts: Sequence[Ids], max_new_tokens: int) -> list[list[int]]:
    """Each prompt's continuation, up to but without its end-of-text token."""
    listed = model.module.generation_config.eos_token_id
    stops = {model.chat.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
    stops.discard(None)
    shares = model.shares_prefixes(max(map(len, prompts)) + max_new_tokens)
    decode = _sharing_and_shrinking if shares else _by_transformers
    with model.autocast():
        return decode(model, prompts, max_new_tokens, stops)


def _sharing_and_shrinking(
    model: LanguageModel, prompts: Sequence[Ids], max_new_tokens: int, stops: set[int]
) -> list[list[int]]:
    """Read the prompts as trees, and drop each row from the batch as it ends."""
    layout, trees, cache = model.layout(prompts), DynamicCache(), DynamicCache()
    places, mask = _left_padded([tuple(own.tolist()) for own in layout.places], model.device)
    states = model.forward(**layout.inputs, cache=trees, use_cache=True).flatten(0, 1)[
        places[:, -1]
    ]
    for number, layer in enumerate(trees.layers):
        # (trees, heads, width, features) → (prompts, heads, longest prompt, features)
        parts = (part.transpose(1, 2).flatten(0, 1)[places] for part in (layer.keys, layer.values))
        cache.update(*(part.transpose(1, 2) for part in parts), number)
    outputs: list[list[int]] = [[] for _ in prompts]
    rows = list(outputs)
    for left in reversed(range(max_new_tokens)):
        ids = model.head(states).argmax(-1, keepdim=True)
        tokens = ids[:, 0].tolist()
        going = [i for i, token in enumerate(tokens) if token not in stops]
        for i in going:
            rows[i].append(tokens[i])
        if not (going and left):
            break
        if len(going) < len(rows):
            cache.batch_select_indices(torch.tensor(going, device=model.device))
            ids, mask, rows = ids[going], mask[going], [rows[i] for i in going]
        positions, mask = mask.sum(1, keepdim=True), torch.cat([mask, torch.ones_like(ids)], 1)
        states = model.forward(
            input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        )[:, -1]
    return outputs


def _by_transformers(
    model: LanguageModel, prompts: Sequence[Ids], max_new_tokens: int, stops: set[int]
) -> list[list[int]]:
    ids, mask = _left_padded(prompts, model.device)
    module: Any = model.module
    # A checkpoint's own settings, such as a repetition penalty, would fill whatever is unset here.
    own, module.generation_config = module.generation_config, GenerationConfig()
    try:
        whole = module.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,
            max_new_tokens=max_new_tokens,
            eos_token_id=sorted(stops),
            pad_token_id=min(stops),
        )
    finally:
        module.generation_config = own
    rows = whole[:, ids.shape[1] :].tolist()
    return [row[: next((i for i, token in enumerate(row) if token in stops), None)] for row in rows]


def _left_padded(prompts: Sequence[Ids], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    width = max(map(len, prompts))
    ids = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)
