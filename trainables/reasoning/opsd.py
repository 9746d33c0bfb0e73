"""On-Policy Self-Distillation (arXiv 2601.18734): GKD along the student's own samples.

The teacher is the starting model, which is shown the solution as well as the problem.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces import mathematics
from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.engines.plain import Engine
from trainables.interfaces import BarePrompt, Episode
from trainables.method import Context
from trainables.modeling.labels import label_states
from trainables.reasoning.drill import Drill
from trainables.reasoning.samples import briefed, briefings, replies
from trainables.sleep.consolidation import head_divergences
from trainables.training.stepping import take_step


class Opsd(Drill):
    def __init__(self, context: Context, **settings: Any) -> None:
        self.settings = mathematics.Opsd(**settings)
        super().__init__(context, self.settings.epoch_steps)

    @classmethod
    def check(cls, settings: TrialSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if not settings.train.lora:
            raise BadInput("opsd's teacher is the model without its adapter; set train.lora")
        return super().check(settings, episodes)

    def learn(
        self, engine: Engine, problems: Sequence[Problem], lr: float, random: np.random.Generator
    ) -> dict[str, float]:
        context, model, own = self.context, self.context.model, self.settings
        teachers = briefings(model, problems)
        prompts = [model.chat.prompt(BarePrompt(problem.question)) for problem in problems]
        rows = replies(context, prompts, own.max_new_tokens, own, random, teachers)
        tokens = sum(len(row.labels) for row in rows)

        def loss(part: Sequence[int]) -> Tensor:
            with torch.no_grad(), _without_adapter(model.module):
                taught = label_states(model, [briefed(rows[i], teachers[prompts[i]]) for i in part])
            states = label_states(model, [rows[i] for i in part])
            return head_divergences(model, taught, states, own.beta).sum() / tokens

        return take_step(context, engine, len(rows), loss, lr) | {
            "sample_tokens": tokens / len(rows)
        }


@contextmanager
def _without_adapter(module: Any) -> Iterator[None]:
    """By its scale: peft's own switch changes `requires_grad` under the engine."""
    layers = [each for each in module.modules() if hasattr(each, "lora_A")]
    for layer in layers:
        layer.set_scale("default", 0)
    try:
        yield
    finally:
        for layer in layers:
            layer.set_scale("default", 1)
