"""Settings of GRPO."""

import math
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from search_spaces.schema.methods.reasoning.base import SamplingSettings
from search_spaces.schema.settings import TopP
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class GrpoSettings(SamplingSettings):
    """Group Relative Policy Optimization, rewarded for the right final answer."""

    implementation = "trainables.methods.reasoning.grpo:Grpo"
    name: str = "grpo"
    generations: Annotated[int, Field(ge=2)] = 8
    """Samples of each problem in a batch, which are compared with each other."""
    shuffle_rewards: bool = False
    """A control: deal a step's rewards to its samples at random."""
    temperature: PositiveFloat = 1.2
    top_p: TopP = 1.0
    top_k: PositiveInt | None = None
    max_new_tokens: PositiveInt = 16_000

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        tokens = rows.prompt + self.max_new_tokens
        samples = math.ceil(train.batch_size * self.generations / train.workers)
        at_once = min(samples, train.micro_batch_size or samples)
        return [MethodMemory(at_once * tokens, samples * tokens)]
