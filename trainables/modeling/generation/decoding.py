"""Decoding, greedily or by sampling."""

from collections.abc import Sequence, Sized
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from trainables.modeling.forward.generate_loop import run_generate_loop
from trainables.modeling.forward.limits import BeyondWindow
from trainables.modeling.forward.packing import Ids, group_by_length
from trainables.modeling.generation.state import GenerationState, TokenSelector
from trainables.modeling.generation.static_batch import supports_static_batch
from trainables.modeling.generation.static_loop import decode_static
from trainables.modeling.language_model import LanguageModel

# Logits that are sampled from at once. Each takes some forty bytes meanwhile.
_SAMPLED_LOGITS = 2**24
# A CPU takes this many times fewer, which stay in its cache.
_CPU_SHARE = 2**7


def select_greedy(logits: Tensor, rows: Sequence[int] | Tensor, step: int) -> Tensor:
    return logits.argmax(-1)


def make_sampler(
    seeds: Sequence[int | Sequence[int]],
    steps: int,
    temperature: float,
    top_p: float = 1.0,
    top_k: int | None = None,
    dtype: torch.dtype = torch.float64,
) -> TokenSelector:
    """Return a function that samples each row's next token, for up to `steps` steps.

    Row i's random numbers are drawn beforehand from `seeds[i]`, so its tokens do not depend on its
    batch. A temperature of 0 is greedy. Probabilities are computed in `dtype`.
    """
    uniform = np.array([np.random.default_rng(seed).random(steps) for seed in seeds])
    on_device = cache(torch.from_numpy(uniform).to)
    pick = partial(_sample_tokens, temperature, top_p, top_k, dtype=dtype)

    def sample(logits: Tensor, rows: Sequence[int] | Tensor, step: int) -> Tensor:
        draws = on_device(logits.device)[torch.as_tensor(rows, device=logits.device), step]
        at_once = _SAMPLED_LOGITS // (_CPU_SHARE if logits.is_cpu else 1)
        size = max(1, at_once // logits.shape[-1])
        return torch.cat(list(map(pick, logits.split(size), draws.split(size))))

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
    model: LanguageModel, prompts: Sequence[Sized], budgets: Sequence[int], documents: bool = False
) -> list[list[int]]:
    """Group prompts by their length with all their new tokens, which decides the cache's size.

    With `documents`, the cache may take the memory that training would.
    """
    lengths = [len(ids) + budget for ids, budget in zip(prompts, budgets, strict=True)]
    sizes = model.batch_sizes
    positions = sizes.document_cache if documents else sizes.static_cache
    if not (lengths and supports_static_batch(model, max(lengths) - 1)):
        positions = sizes.growing_cache
    return group_by_length(lengths, positions, sizes.rows)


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
                elif not keep_rows and supports_static_batch(model, longest + steps - 1):
                    decode_static(state, members, inputs, steps)
                else:
                    _decode_padded(state, members, inputs, steps)
            waiting.append(members)
    return state.tokens


def _sample_tokens(
    temperature: float,
    top_p: float,
    top_k: int | None,
    logits: Tensor,
    uniform: Tensor,
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Inverse transform sampling from logits (rows, vocabulary), by random numbers (rows,)."""
    if top_k and top_k < logits.shape[-1]:
        best, tokens = logits.topk(top_k)
        choice = _sample_tokens(temperature, top_p, None, best, uniform, dtype)
        return tokens.gather(-1, choice[:, None])[:, 0]
    probabilities = (logits.to(dtype) / temperature).softmax(-1)
    if top_p < 1:
        descending, order = probabilities.sort(dim=-1, descending=True, stable=True)
        probabilities.scatter_(-1, order, descending * (descending.cumsum(-1) - descending < top_p))
    cumulative = probabilities.cumsum(-1)
    # Rounding must not take a draw up to 1, which is past the last token.
    draws = uniform.to(dtype).clamp_max(1 - torch.finfo(dtype).eps / 2)
    thresholds = draws[:, None] * cumulative[:, -1:]
    # Logits that are not finite must give some token, so that the loss can report the divergence.
    return torch.searchsorted(cumulative, thresholds, right=True)[:, 0] % logits.shape[-1]


def _decode_padded(state: GenerationState, rows: list[int], prompts: list[Ids], steps: int) -> None:
    """Decode in transformers' loop. Finished rows stay in the batch, and are fed padding."""

    def choose(logits: Tensor) -> list[int]:
        active = state.unfinished(rows)
        chosen = state.extend([rows[i] for i in active], logits[active]) if active else []
        tokens = dict(zip(active, chosen, strict=True))
        return [tokens.get(i, 0) for i in range(len(rows))]

    module = state.model.module
    run_generate_loop(module, prompts, steps, choose, lambda: not state.unfinished(rows))
