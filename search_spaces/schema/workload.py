"""What a benchmark and a method tell `sweep plan` about the memory that they need."""

import math
from dataclasses import dataclass

from search_spaces.schema.train import Lora

_PACKED_ROW = 768


@dataclass(frozen=True)
class RowSizes:
    """The tokens in a benchmark's longer rows. The defaults are those of TOFU's rows."""

    prompt: int = 27
    """Of a training row, without a prefix that all rows share."""
    answer: int = 38
    questions: int = 0
    """How many answers one scoring generates."""
    question: int = 64
    new_tokens: int = 0
    document: int | None = 0
    """What a method may put before each question. None if only the model's window limits it."""

    @property
    def tokens(self) -> int:
        return self.prompt + self.answer


@dataclass(frozen=True)
class MethodMemory:
    """What a method holds on one rank, in one kind of step."""

    positions: int
    """In its largest pass that keeps gradients."""
    sampled: int = 0
    """Positions in the texts that it samples for one step."""
    frozen: bool = False
    """Whether the model's own weights stay as they are, whatever `train` says."""
    adapter: Lora | None = None
    """The adapter that it adds to a frozen model."""
    levels: int = 0
    """The memory levels that it adds after each block."""
    level_rank: int = 0
    trains: str = ""
    """A regular expression. Of the weights that `train` chooses, it trains those that match."""
    copies: int = 0
    """The copies that it keeps of the trained weights."""
    reads_document: bool = False
    """Whether it keeps the keys and values of the benchmark's document."""
    copies_head: bool = False
    """Whether it keeps the starting model's output head."""
    whole_gradients: int = 0
    """How many gradients it holds at once that ZeRO does not divide."""


def packed_positions(prompt: int, answer: int, answers: int) -> int:
    """Of several answers to one prompt, which those in one packed row share."""
    in_a_row = max(1, max(_PACKED_ROW - prompt, prompt) // answer)
    return math.ceil(answers / in_a_row) * prompt + answers * answer
