"""Settings of Cartridges."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class CartridgesSettings(Component):
    """Cartridges: a trained prefix of keys and values, distilled from the model with the text in
    its context."""

    implementation = "trainables.methods.continual.cartridges:Cartridges"
    own_context = "trained prefix in context"
    name: str = "cartridges"
    tokens: PositiveInt = 2048
    """How many of the corpus's first tokens the prefix is made from."""
    conversations: PositiveInt = 1000
    """How many self-study conversations about the corpus the model writes in each episode."""
    min_chunk_tokens: PositiveInt = 512
    """The fewest tokens in the part of the corpus that a conversation is about."""
    max_chunk_tokens: PositiveInt = 4096
    """The most tokens in that part."""
    max_new_tokens: PositiveInt = 256
    """The longest question, and the longest answer, in a conversation."""
    temperature: NonNegativeFloat = 0.6
    """The sampling temperature of the questions. Answers are decoded greedily."""
    top_k: PositiveInt = 20
    """How many of the teacher's likeliest tokens are distilled at each position."""

    @model_validator(mode="after")
    def _chunks_have_a_length(self) -> Self:
        if self.min_chunk_tokens > self.max_chunk_tokens:
            raise ValueError("min_chunk_tokens is above max_chunk_tokens; lower it")
        return self

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        conversations = train.micro_rows * 2 * self.max_new_tokens
        return [MethodMemory(self.tokens + conversations, frozen=True)]
