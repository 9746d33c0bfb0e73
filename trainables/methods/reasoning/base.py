"""The base of the reasoning methods, which step through an endless shuffle of the problems."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from search_spaces.errors import BadInput
from search_spaces.schema.methods.reasoning.base import (
    DistillationSettings,
    ReasoningSettings,
    SamplingSettings,
)
from search_spaces.schema.sweep import CellSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.data.sampling import streamed_rows
from trainables.interfaces import Episode
from trainables.method import Advance, Context, State
from trainables.training.engine_method import EngineMethod


class ReasoningMethod(EngineMethod):
    """A subclass names its `schema` of settings, and defines one step in `learn`."""

    allows_sampled_curvature = False
    schema: ClassVar[type[ReasoningSettings]]

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self.settings = self.schema(**settings)

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        name = settings.method.name
        if not all(isinstance(row, Problem) for episode in episodes for row in episode.learn):
            raise BadInput(f"{name} learns from solved problems; use the benchmark `mathematics`")
        if settings.train.zero_stage == 3 and issubclass(cls.schema, SamplingSettings):
            raise BadInput(f"{name} samples on each rank apart; set train.zero_stage to 2 or less")
        reasoning = cls.schema(**settings.method.arguments)
        is_shuffled = isinstance(reasoning, DistillationSettings) and reasoning.hint == "shuffled"
        if is_shuffled and settings.train.batch_size == 1:
            raise BadInput("method.hint is shuffled within a batch; raise train.batch_size above 1")
        return {}

    @abstractmethod
    def learn(self, problems: Sequence[Problem], lr: float, random: Generator) -> dict[str, float]:
        """Take one step, and return what is logged. `random` depends on the seed and step alone."""

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._problems = [row for row in episode.learn if isinstance(row, Problem)]
        one_pass = math.ceil(len(self._problems) / self.context.train.batch_size)
        self._start_schedule(self.settings.epoch_steps or one_pass, state)
        self.prepare(state)

    def prepare(self, state: State | None) -> None:
        """Load the weights and build the engine."""
        self.close()
        self._load_weights(state)
        self._start_engine(state)

    def advance(self) -> Advance:
        size, seed, problems = self.context.train.batch_size, self.context.seed, self._problems
        logged = []
        for step in range(self._step, self._step + self._steps_per_epoch):
            positions = range(step * size, (step + 1) * size)
            batch = [problems[i] for i in streamed_rows(len(problems), positions, seed, ())]
            random = np.random.default_rng([seed, step])
            logged.append(self.learn(batch, self._rates[step], random))
            if not self.context.report_step(logged[-1]):
                break
        self._step += len(logged)
        return self._epoch_result(logged)

    def state(self) -> State:
        return self._engine_state(step=self._step)
