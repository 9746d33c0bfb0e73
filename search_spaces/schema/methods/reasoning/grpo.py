"""Settings of GRPO."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from search_spaces.schema.methods.reasoning.base import SamplingSettings
from search_spaces.schema.settings import TopP


class GrpoSettings(SamplingSettings):
    """Group Relative Policy Optimization, rewarded for the right final answer."""

    implementation = "trainables.methods.reasoning.grpo:Grpo"
    name: str = "grpo"
    generations: Annotated[int, Field(ge=2)] = 8
    """Samples of each problem in a batch, which are compared with each other."""
    temperature: PositiveFloat = 1.2
    top_p: TopP = 1.0
    top_k: PositiveInt | None = None
    max_new_tokens: PositiveInt = 16_000
