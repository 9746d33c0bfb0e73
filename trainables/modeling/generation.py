"""Decoding, greedily or by sampling."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.modeling.language_model import LanguageModel
from trainables.modeling.library_loop import decode_in_library
from trainables.modeling.limits import BeyondWindow
from trainables.modeling.packing import Ids, left_padded, length_groups
from trainables.modeling.replies import Choice, Replies


def likeliest(logits: Tensor, rows: Sequence[int], step: int) -> Tensor:
    return logits.argmax(-1)


def drawing(
    seeds: Sequence[int | Sequence[int]],
    steps: int,
    temperature: float,
    top_p: float = 1.0,
    top_k: int | None = None,
) -> Choice:
    uniform = np.array([np.random.default_rng(seed).random(steps) for seed in seeds])
    drawn = partial(_drawn, torch.from_numpy(uniform), temperature, top_p, top_k)
    return drawn if temperature else likeliest


def greedy(
    model: LanguageModel, prompts: Sequence[Ids], max_new_tokens: int, turns: Sequence[bool] = ()
) -> list[list[int]]:
    """Each prompt's continuation, up to but without what ends it. All must fit in the window.

    `turns[i]` is false for a prompt of plain text, in which the template's turns end nothing.
    """
    longest = max(map(len, prompts))
    if model.window and longest + max_new_tokens > model.window:
        raise BeyondWindow(
            f"a prompt of {longest} tokens and an answer of up to {max_new_tokens} are more than "
            f"the model's window of {model.window}; lower max_new_tokens, or shorten the prompt"
        )
    return decoded(model, prompts, [max_new_tokens] * len(prompts), likeliest, turns)


def sampled(
    model: LanguageModel,
    prompts: Sequence[Ids],
    max_new_tokens: int | Sequence[int],
    seeds: Sequence[int | Sequence[int]],
    temperature: float = 1.0,
    top_p: float = 1.0,
    top_k: int | None = None,
    turns: Sequence[bool] = (),
) -> list[list[int]]:
    """As `greedy`, for any number of prompts. A row's draws depend on its own seed alone.

    A continuation stops where it fills the window; one that is shorter than its `rooms` has ended.
    A temperature of 0 is greedy.
    """
    limits, turns = rooms(model, prompts, max_new_tokens), turns or [True] * len(prompts)
    whole = [ids + (0,) * limit for ids, limit, _ in zip(prompts, limits, seeds, strict=True)]
    found: dict[int, list[int]] = {}
    for batch in length_groups(whole, 4 * model.batch_tokens):
        asked, most = [prompts[i] for i in batch], [limits[i] for i in batch]
        choose = drawing([seeds[i] for i in batch], max(most), temperature, top_p, top_k)
        rows = decoded(model, asked, most, choose, [turns[i] for i in batch])
        found.update(zip(batch, rows, strict=True))
    return [found[i] for i in range(len(prompts))]


def rooms(model: LanguageModel, prompts: Sequence[Ids], most: int | Sequence[int]) -> list[int]:
    """How many new tokens each prompt may get: `most`, or what it leaves of the window."""
    wanted = [most] * len(prompts) if isinstance(most, int) else most
    return [model.limits.room(len(ids), n) for ids, n in zip(prompts, wanted, strict=True)]


@torch.no_grad()
def decoded(
    model: LanguageModel,
    prompts: Sequence[Ids],
    limits: Sequence[int],
    choose: Choice,
    turns: Sequence[bool] = (),
    keep_rows: bool = False,
) -> list[list[int]]:
    """One batch, in which each token is chosen as from a whole pass over its own row alone.

    Rows that may share passes are decoded until one of them reaches its limit or outgrows
    LongRoPE's short window, which voids its cache. Those still going are then read afresh.

    With `keep_rows`, row i of every pass is prompt i, for modules that tell rows apart. That takes
    one prompt, or equal limits and a model that `batches_any_rows`.
    """
    model.check(prompts)
    replies = Replies(model, limits, turns or [True] * len(prompts), choose)
    waiting = [list(range(len(prompts)))]
    while waiting:
        rows = waiting.pop()
        rows = [rows[i] for i in replies.going(rows)]
        texts = [prompts[row] + tuple(replies.tokens[row]) for row in rows]
        apart = [[i] for i in range(len(rows))]
        together = model.shortcuts.decodes_padded
        for group in model.passes(list(map(len, texts))) if together else apart:
            own, read = [rows[i] for i in group], [texts[i] for i in group]
            longest = max(map(len, read))
            steps = min(limits[row] - len(replies.tokens[row]) for row in own)
            for change in (model.limits.short, model.limits.batched):
                steps = min(steps, change - longest + 1) if change and longest <= change else steps
            with model.autocast():
                if not model.shortcuts.caches:
                    states = model.forward(input_ids=torch.tensor(read), use_cache=False)
                    replies.extend(own, model.head(states[:, -1]))
                elif model.shares_prefixes(longest + steps) and not keep_rows:
                    _sharing_and_shrinking(model, read, steps, replies, own)
                else:
                    _by_transformers(model, read, steps, replies, own)
            waiting.append(own)
    return replies.tokens


def _drawn(
    uniform: Tensor,
    temperature: float,
    top_p: float,
    top_k: int | None,
    logits: Tensor,
    rows: Sequence[int],
    step: int,
) -> Tensor:
    """By the inverse of the distribution function, at `uniform` (all rows, steps)."""
    if top_k and top_k < logits.shape[-1]:
        best, tokens = logits.topk(top_k)
        among = _drawn(uniform, temperature, top_p, None, best, rows, step)
        return tokens.gather(-1, among[:, None])[:, 0]
    probabilities = (logits.double() / temperature).softmax(-1)
    if top_p < 1:
        falling, order = probabilities.sort(dim=-1, descending=True, stable=True)
        probabilities.scatter_(-1, order, falling * (falling.cumsum(-1) - falling < top_p))
    cumulative = probabilities.cumsum(-1)
    thresholds = uniform[list(rows), step, None].to(cumulative) * cumulative[:, -1:]
    # Logits that are not finite must give some token, so that the loss can report the divergence.
    return torch.searchsorted(cumulative, thresholds, right=True)[:, 0] % logits.shape[-1]


def _sharing_and_shrinking(
    model: LanguageModel, prompts: Sequence[Ids], steps: int, replies: Replies, rows: list[int]
) -> None:
    """Read the prompts as trees, and drop each row from the batch as it ends."""
    layout, trees, cache = model.layout(prompts), DynamicCache(), DynamicCache()
    places, mask = left_padded([tuple(own.tolist()) for own in layout.places], model.device)
    states = model.forward(**layout.inputs, cache=trees, use_cache=True).flatten(0, 1)[
        places[:, -1]
    ]
    for number, layer in enumerate(trees.layers):
        # (trees, heads, width, features) → (prompts, heads, longest prompt, features)
        parts = (part.transpose(1, 2).flatten(0, 1)[places] for part in (layer.keys, layer.values))
        cache.update(*(part.transpose(1, 2) for part in parts), number)
    for step in range(steps):
        ids = torch.tensor(replies.extend(rows, model.head(states)), device=model.device)[:, None]
        if not (going := replies.going(rows)) or step == steps - 1:
            break
        if len(going) < len(rows):
            cache.batch_select_indices(torch.tensor(going, device=model.device))
            ids, mask, rows = ids[going], mask[going], [rows[i] for i in going]
        positions, mask = mask.sum(1, keepdim=True), torch.cat([mask, torch.ones_like(ids)], 1)
        states = model.forward(
            input_ids=ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True
        )[:, -1]


def _by_transformers(
    model: LanguageModel, prompts: Sequence[Ids], steps: int, replies: Replies, rows: list[int]
) -> None:
    def choose(logits: Tensor) -> list[int]:
        going = replies.going(rows)
        chosen = replies.extend([rows[i] for i in going], logits[going]) if going else []
        tokens = dict(zip(going, chosen, strict=True))
        return [tokens.get(i, 0) for i in range(len(rows))]

    decode_in_library(model.module, prompts, steps, choose, lambda: not replies.going(rows))
