"""Supervised fine-tuning on worked solutions."""

from collections.abc import Sequence

from numpy.random import Generator

from search_spaces.schema.methods.reasoning.sft import SftSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.methods.reasoning.base import ReasoningMethod
from trainables.training.step import nll_step


class Sft(ReasoningMethod):
    schema = SftSettings

    def learn(self, problems: Sequence[Problem], lr: float, random: Generator) -> dict[str, float]:
        rows = list(map(self.context.model.chat.encode, problems))
        return nll_step(self.context, self._engine, rows, lr)
