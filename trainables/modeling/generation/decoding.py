"""Decoding, greedily or by sampling."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.modeling.forward.generate_loop import run_generate_loop
from trainables.modeling.forward.limits import BeyondWindow
from trainables.modeling.forward.packing import Ids, group_by_length, pad_left
from trainables.modeling.generation.state import GenerationState, TokenSelector
from trainables.modeling.language_model import LanguageModel


def select_greedy(logits: Tensor, rows: Sequence[int], step: int) -> Tensor:
    return logits.argmax(-1)


def make_sampler(
    seeds: Sequence[int | Sequence[int]],
    steps: int,
    temperature: float,
    top_p: float = 1.0,
    top_k: int | None = None,
) -> TokenSelector:
    """Return a function that samples each row's next token, for up to `steps` steps.

    Row i's random numbers are drawn beforehand from `seeds[i]`, so its tokens do not depend on its
    batch. A temperature of 0 is greedy.
    """
    uniform = np.array([np.random.default_rng(seed).random(steps) for seed in seeds])
    sample = partial(_sample_tokens, torch.from_numpy(uniform), temperature, top_p, top_k)
    return sample if temperature else select_greedy


def generate_greedy(
    model: LanguageModel, prompts: Sequence[Ids], max_new_tokens: int, is_chat: Sequence[bool] = ()
) -> list[list[int]]:
    """Each prompt's likeliest continuation, without its stop token. All must fit in the window.

    `is_chat[i]` is false for a prompt of plain text, which the chat template's stops do not end.
    """
    longest = max(map(len, prompts))
    if model.window and longest + max_new_tokens > model.window:
        raise BeyondWindow(
            f"a prompt of {longest} tokens and an answer of up to {max_new_tokens} are more than "
            f"the model's window of {model.window}; lower max_new_tokens, or shorten the prompt"
        )
    return decode_batch(model, prompts, [max_new_tokens] * len(prompts), select_greedy, is_chat)


def generate_sampled(
    model: LanguageModel,
    prompts: Sequence[Ids],
    max_new_tokens: int | Sequence[int],
    seeds: Sequence[int | Sequence[int]],
    temperature: float = 1.0,
    top_p: float = 1.0,
    top_k: int | None = None,
    is_chat: Sequence[bool] = (),
) -> list[list[int]]:
    """Sample a continuation of each prompt, in batches. A row's draws depend on its seed alone.

    A continuation also stops where it fills the window. One that is shorter than its entry in
    `token_budgets` ended by itself. `is_chat` is as for `generate_greedy`.
    """
    limits = token_budgets(model, prompts, max_new_tokens)
    is_chat = is_chat or [True] * len(prompts)
    assert len(seeds) == len(prompts)
    replies: dict[int, list[int]] = {}
    for batch in generation_batches(model, prompts, limits):
        inputs, budgets = [prompts[i] for i in batch], [limits[i] for i in batch]
        choose = make_sampler([seeds[i] for i in batch], max(budgets), temperature, top_p, top_k)
        rows = decode_batch(model, inputs, budgets, choose, [is_chat[i] for i in batch])
        replies.update(zip(batch, rows, strict=True))
    return [replies[i] for i in range(len(prompts))]


def token_budgets(
    model: LanguageModel, prompts: Sequence[Ids], wanted: int | Sequence[int]
) -> list[int]:
    """How many new tokens each prompt may get: `wanted`, or what it leaves of the window."""
    counts = [wanted] * len(prompts) if isinstance(wanted, int) else wanted
    return [model.limits.token_budget(len(ids), n) for ids, n in zip(prompts, counts, strict=True)]


def generation_batches(
    model: LanguageModel, prompts: Sequence[Ids], budgets: Sequence[int]
) -> list[list[int]]:
    """Group prompts by their length with all their new tokens, which decides the cache's size."""
    lengths = (len(ids) + budget for ids, budget in zip(prompts, budgets, strict=True))
    return group_by_length(lengths, 4 * model.batch_tokens)


@torch.no_grad()
def decode_batch(
    model: LanguageModel,
    prompts: Sequence[Ids],
    limits: Sequence[int],
    choose: TokenSelector,
    is_chat: Sequence[bool] = (),
    keep_rows: bool = False,
) -> list[list[int]]:
    """Decode one batch, so that each token is what a full pass over its row alone would give.

    Rows that can share a forward pass are decoded together, until one of them reaches its limit or
    grows past a length in `model.limits`, which invalidates the cache. The unfinished rows are then
    grouped again, and their caches are rebuilt.

    With `keep_rows`, row i of every pass is prompt i, for modules that tell rows apart. That needs
    one prompt, or equal limits and a model that `batches_any_lengths`.
    """
    model.check(prompts)
    state = GenerationState(model, limits, is_chat or [True] * len(prompts), choose)
    waiting = [list(range(len(prompts)))]
    while waiting:
        rows = waiting.pop()
        rows = [rows[i] for i in state.unfinished(rows)]
        texts = [prompts[row] + tuple(state.tokens[row]) for row in rows]
        apart = [[i] for i in range(len(rows))]
        together = model.fast_paths.left_padding
        for group in model.pass_groups(texts) if together else apart:
            members, inputs = [rows[i] for i in group], [texts[i] for i in group]
            longest = max(map(len, inputs))
            steps = min(limits[row] - len(state.tokens[row]) for row in members)
            for change in (model.limits.longrope_switch, model.limits.max_batched):
                steps = min(steps, change - longest + 1) if change and longest <= change else steps
            with model.autocast():
                if not model.fast_paths.cache:
                    states = model.forward(input_ids=torch.tensor(inputs), use_cache=False)
                    state.extend(members, model.head(states[:, -1]))
                elif model.shares_prefixes(longest + steps) and not keep_rows:
                    _decode_packed(state, members, inputs, steps)
                else:
                    _decode_padded(state, members, inputs, steps)
            waiting.append(members)
    return state.tokens


def _sample_tokens(
    uniform: Tensor,
    temperature: float,
    top_p: float,
    top_k: int | None,
    logits: Tensor,
    rows: Sequence[int],
    step: int,
) -> Tensor:
    """Inverse transform sampling. `uniform` (all rows, steps) holds the random numbers."""
    if top_k and top_k < logits.shape[-1]:
        best, tokens = logits.topk(top_k)
        choice = _sample_tokens(uniform, temperature, top_p, None, best, rows, step)
        return tokens.gather(-1, choice[:, None])[:, 0]
    probabilities = (logits.double() / temperature).softmax(-1)
    if top_p < 1:
        descending, order = probabilities.sort(dim=-1, descending=True, stable=True)
        probabilities.scatter_(-1, order, descending * (descending.cumsum(-1) - descending < top_p))
    cumulative = probabilities.cumsum(-1)
    thresholds = uniform[list(rows), step, None].to(cumulative) * cumulative[:, -1:]
    # Logits that are not finite must give some token, so that the loss can report the divergence.
    return torch.searchsorted(cumulative, thresholds, right=True)[:, 0] % logits.shape[-1]


def _decode_packed(state: GenerationState, rows: list[int], prompts: list[Ids], steps: int) -> None:
    """Prefill the prompts as prefix trees, then decode, dropping each row as it finishes."""
    model = state.model
    layout, trees, cache = model.layout(prompts), DynamicCache(), DynamicCache()
    indices, mask = pad_left([tuple(row.tolist()) for row in layout.token_indices], model.device)
    prefill = model.forward(**layout.inputs, cache=trees, use_cache=True)
    states = prefill.flatten(0, 1)[indices[:, -1]]
    for number, layer in enumerate(trees.layers):
        # (trees, heads, width, features) → (prompts, heads, longest prompt, features)
        parts = (part.transpose(1, 2).flatten(0, 1)[indices] for part in (layer.keys, layer.values))
        cache.update(*(part.transpose(1, 2) for part in parts), number)
    for step in range(steps):
        ids = torch.tensor(state.extend(rows, model.head(states)), device=model.device)[:, None]
        if not (active := state.unfinished(rows)) or step == steps - 1:
            break
        if len(active) < len(rows):
            cache.batch_select_indices(torch.tensor(active, device=model.device))
            ids, mask, rows = ids[active], mask[active], [rows[i] for i in active]
        positions, mask = mask.sum(1, keepdim=True), torch.cat([mask, torch.ones_like(ids)], 1)
        states = model.forward(
            input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        )[:, -1]


def _decode_padded(state: GenerationState, rows: list[int], prompts: list[Ids], steps: int) -> None:
    """Decode in transformers' loop. Finished rows stay in the batch, and are fed padding."""

    def choose(logits: Tensor) -> list[int]:
        active = state.unfinished(rows)
        chosen = state.extend([rows[i] for i in active], logits[active]) if active else []
        tokens = dict(zip(active, chosen, strict=True))
        return [tokens.get(i, 0) for i in range(len(rows))]

    module = state.model.module
    run_generate_loop(module, prompts, steps, choose, lambda: not state.unfinished(rows))
