"""The decoding loop over a static batch, which on a GPU seldom waits for the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch

from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.state import GenerationState
from trainables.modeling.generation.static_batch import StaticBatch
from trainables.modeling.generation.step_graph import GraphedStep, Step
from trainables.modeling.language_model import LanguageModel


@dataclass(frozen=True)
class Pace:
    """How closely the loop follows its rows. No setting changes a token."""

    read_every: int = 1
    """Steps between two readings of the tokens, each of which waits for the device."""
    drop_share: float = 0
    drop_positions: int = 0
    """Finished rows are dropped once they hold this share of the cache, and so many positions."""
    graph_steps: int | None = None
    """A step is captured as a graph if so many may follow. None means never."""

    @classmethod
    def for_model(cls, model: LanguageModel) -> Self:
        if model.device.type != "cuda":
            return cls()
        # Gathering sharded weights and drawing dropout's masks both keep state on the host.
        plain = model.partitioned or model.module.training
        return cls(8, 0.5, 16384, None if plain else 24)


def decode_static(
    state: GenerationState, rows: list[int], prompts: Sequence[Ids], steps: int
) -> None:
    """Add up to `steps` tokens to each of `rows`, which must be equally far along.

    A finished row stays in the batch until it is dropped, and what it generates is ignored.
    """
    model, done = state.model, len(state.tokens[rows[0]])
    pace, head = Pace.for_model(model), model.head
    batch = StaticBatch(model, prompts, steps - 1, whole_width=pace.graph_steps is not None)
    numbers, states = torch.tensor(rows, device=model.device), batch.first_states
    forward: Step | None = None
    unread = []
    for step in range(steps):
        tokens = state.choose(head(states), numbers, done + step)
        unread.append(tokens)
        left = steps - 1 - step
        if len(unread) == pace.read_every or not left:
            state.record(rows, torch.stack(unread, 1).tolist())
            unread.clear()
            if not (left and (active := state.unfinished(rows))):
                return
            idle = len(rows) - len(active)
            if idle >= pace.drop_share * len(rows) and idle * batch.width > pace.drop_positions:
                forward, kept = None, torch.tensor(active, device=model.device)
                batch.keep(kept)
                rows, numbers, tokens = [rows[i] for i in active], numbers[kept], tokens[kept]
        if forward is None:
            pays = pace.graph_steps is not None and left >= pace.graph_steps
            # The graph dies with this call, so it never meets other weights than it was made on.
            forward = (
                GraphedStep(batch.forward, model.module, model.device) if pays else batch.forward
            )
        batch.append(tokens)
        states = forward()
