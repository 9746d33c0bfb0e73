"""Samples to train on, drawn across the ranks."""

from collections.abc import Sequence

import numpy as np

from trainables.method import Context
from trainables.modeling.chat import Tokens
from trainables.modeling.generation import rooms, sampled
from trainables.modeling.packing import Ids
from trainables.modeling.replies import is_in_turns


def continued(
    context: Context,
    prompts: Sequence[Ids],
    most: int | Sequence[int],
    random: np.random.Generator,
    temperature: float,
    top_p: float = 1.0,
    top_k: int | None = None,
) -> list[Tokens]:
    """Each prompt, continued, on every rank. None outgrows the window.

    One that stops in time ends as a reply does in training, or in end-of-text if it is plain text.
    """
    model, world = context.model, context.world
    seeds = random.integers(2**32, size=len(prompts)).tolist()
    mine = slice(world.rank, None, world.size)
    limits, turns = rooms(model, prompts, most), [is_in_turns(model.chat, ids) for ids in prompts]
    how = temperature, top_p, top_k, turns[mine]
    parts = world.gather(sampled(model, prompts[mine], limits[mine], seeds[mine], *how))
    rows = []
    for i, prompt in enumerate(prompts):
        end = model.chat.end_of_turn if turns[i] else (model.chat.tokenizer.eos_token_id,)
        reply = (*parts[i % world.size][i // world.size], *end)[: limits[i]]
        rows.append(Tokens(prompt + reply, len(prompt)))
    return rows
