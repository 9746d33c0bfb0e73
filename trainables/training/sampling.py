"""Samples to train on, drawn across the ranks."""

from collections.abc import Sequence

import numpy as np

from trainables.method import Context
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import generate_sampled, token_budgets
from trainables.modeling.generation.state import is_chat_prompt


def sample_continuations(
    context: Context,
    prompts: Sequence[Ids],
    max_new_tokens: int | Sequence[int],
    random: np.random.Generator,
    temperature: float,
    top_p: float = 1.0,
    top_k: int | None = None,
) -> list[Tokens]:
    """Sample a continuation of each prompt. The ranks divide the work, and all get every row.

    No row outgrows the model's window. One that stops before its limit is given the ending that
    it would have in training: the template's end of turn, or end-of-text after plain text.
    """
    model, world = context.model, context.world
    seeds = random.integers(2**32, size=len(prompts)).tolist()
    limits = token_budgets(model, prompts, max_new_tokens)
    is_chat = [is_chat_prompt(model.chat, ids) for ids in prompts]
    local = slice(world.rank, None, world.size)
    options = temperature, top_p, top_k, is_chat[local]
    samples = generate_sampled(model, prompts[local], limits[local], seeds[local], *options)
    by_rank, rows = world.gather(samples), []
    for i, prompt in enumerate(prompts):
        end = model.chat.end_of_turn if is_chat[i] else (model.chat.tokenizer.eos_token_id,)
        reply = (*by_rank[i % world.size][i // world.size], *end)[: limits[i]]
        rows.append(Tokens(prompt + reply, len(prompt)))
    return rows
