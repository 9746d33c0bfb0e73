"""Settings that the methods for worked solutions share."""

import math
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.components import Component
from search_spaces.schema.settings import Share, TopP
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class ReasoningSettings(Component):
    epoch_steps: PositiveInt | None = None
    """Optimizer steps that count as an epoch; one pass over the problems if unset."""


class SamplingSettings(ReasoningSettings):
    temperature: PositiveFloat = 1.1
    """The temperature of the samples that are trained on."""
    top_p: TopP = 0.95
    """The top-p (nucleus) cutoff of those samples."""
    top_k: PositiveInt | None = 20
    """They are drawn from this many of the likeliest tokens; from all if null."""
    max_new_tokens: PositiveInt = 2048
    """The longest sample. A sample also ends where the model's context window does."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        tokens, problems = rows.prompt + self.max_new_tokens, train.batch_size / train.workers
        return [MethodMemory(train.micro_rows * tokens, math.ceil(problems) * tokens)]


class DistillationSettings(SamplingSettings):
    beta: Share = 0.5
    """The divergence to minimise: KL(teacher‖student) at 0, the reverse KL at 1, and a generalised
    Jensen-Shannon between them."""
    hint: Literal["solution", "none", "shuffled"] = "solution"
    """What the teacher is shown. The controls show it nothing, or the solution of another problem
    in the batch. What is still gained then does not come from the solution."""
