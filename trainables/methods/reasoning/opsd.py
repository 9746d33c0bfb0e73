"""On-Policy Self-Distillation (arXiv 2601.18734): GKD along the student's own samples.

The teacher is the starting model, which is shown the solution as well as the problem.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.methods.reasoning.opsd import OpsdSettings
from search_spaces.schema.sweep import CellSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import Episode
from trainables.methods.reasoning.adapter_experts import adapted_layers, scale_adapter
from trainables.methods.reasoning.base import ReasoningMethod
from trainables.methods.reasoning.samples import for_teacher, prompt_pairs, sample_solutions
from trainables.methods.sleep.consolidation import head_divergences
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.labels import label_states
from trainables.training.step import take_step


class Opsd(ReasoningMethod):
    schema = OpsdSettings
    settings: OpsdSettings

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if not settings.train.lora:
            raise BadInput("opsd's teacher is the model without its adapter; set train.lora")
        return super().check(settings, episodes)

    def learn(self, problems: Sequence[Problem], lr: float, random: Generator) -> dict[str, float]:
        context, model = self.context, self.context.model
        prompts, teachers = prompt_pairs(model, problems, self.settings.hint)
        rows = sample_solutions(context, prompts, self.settings, random, teachers)
        tokens = sum(len(row.labels) for row in rows)

        def loss(part: list[Tokens]) -> Tensor:
            with torch.no_grad(), _without_adapter(model.module):
                teacher = label_states(model, [for_teacher(row, teachers) for row in part])
            student = label_states(model, part)
            return head_divergences(model, teacher, student, self.settings.beta).sum() / tokens

        logged = take_step(context, self._engine, rows, loss, lr)
        return logged | {"sample_tokens": tokens / len(rows)}


@contextmanager
def _without_adapter(module: Any) -> Iterator[None]:
    layers = adapted_layers(module)
    scale_adapter(layers, 0)
    try:
        yield
    finally:
        scale_adapter(layers, 1)
