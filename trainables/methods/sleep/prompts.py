"""What the teacher is asked during consolidation."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from trainables.interfaces import Continuation, Example
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.packing import Ids

_OPENING_TOKENS = 32


def prompt_of(chat: ChatEncoder, row: Example) -> Ids:
    """A question without its answer, or the opening of a chunk of text: at most half of it."""
    tokens = chat.encode(row)
    opening = min(_OPENING_TOKENS, len(tokens.labels) // 2) if isinstance(row, Continuation) else 0
    return tokens.ids[: tokens.prompt_length + opening]


@dataclass
class Reservoir:
    """A uniform sample of all the prompts offered, of a bounded size (Vitter's algorithm R)."""

    size: int
    seed: int
    offered: int = 0
    kept: list[Ids] = field(default_factory=list)

    def offer(self, prompts: Iterable[Ids]) -> None:
        for prompt in prompts:
            self.offered += 1
            if len(self.kept) < self.size:
                self.kept.append(prompt)
                continue
            slot = np.random.default_rng([self.seed, self.offered]).integers(self.offered)
            if slot < self.size:
                self.kept[slot] = prompt
