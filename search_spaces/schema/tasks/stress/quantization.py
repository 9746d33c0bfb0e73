"""Settings of the stress test that rounds the weights."""

from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from search_spaces.schema.metrics import lower, neither
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack


class QuantizationSettings(StressTestSettings):
    """Round the blocks' linear weights to a few bits, and ask the forget questions again."""

    implementation = "trainables.tasks.stress.quantization:Quantization"
    definitions = (
        lower("rouge/*_bits", "ROUGE-L recall of the answers, with the weights rounded"),
        neither("same_as_original/*", "The share of those weights that round as Original's do"),
        *MEASURES,
    )

    bits: OneOrMore[Annotated[int, Field(ge=2, le=8)]] = (8, 4)
    """The widths to round to, each from the unrounded weights."""
    group_size: PositiveInt = 128
    """How many consecutive input weights of one output share a scale."""

    @field_validator("bits")
    @classmethod
    def _widest_first(cls, bits: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(bits), reverse=True))

    @property
    def attacks(self) -> tuple[Attack, ...]:
        return tuple(attack(f"{bits} bits", f"{bits}_bits") for bits in self.bits)
