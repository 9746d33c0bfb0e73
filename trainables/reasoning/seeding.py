"""Sleep on mathematics: what the teacher reads in its context is consolidated into an expert.

The solution in the context plays the fast memory, so the fast level itself stays empty. Each epoch
is one consolidation, whose teacher is the model with all the earlier experts.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from search_spaces import mathematics
from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.engines.plain import Engine
from trainables.interfaces import BarePrompt, Episode
from trainables.method import Advance, Context, State
from trainables.modeling.chat import Tokens
from trainables.modeling.packing import Ids
from trainables.reasoning.drill import Drill
from trainables.reasoning.samples import briefed, briefings, replies
from trainables.sleep.consolidation import Consolidation
from trainables.sleep.encoder import located_encoder
from trainables.sleep.memory import Memory
from trainables.training.stepping import take_step


class _FromContext(Consolidation):
    """One step's consolidation, in which the teacher reads other prompts than the student."""

    def __init__(
        self,
        context: Context,
        memory: Memory,
        settings: mathematics.Expanding,
        teachers: dict[Ids, Ids],
    ) -> None:
        own = settings.consolidation.model_copy(update={"max_new_tokens": settings.max_new_tokens})
        super().__init__(context, memory, own)
        self._sampling, self._teachers = settings, teachers

    def written(self, prompts: Sequence[Ids], random: np.random.Generator) -> list[Tokens]:
        """The teacher's replies, after the student's prompts; empty where none is needed."""
        if self._settings.on_policy == 1 and not self._settings.imitation_weight:
            return [Tokens(prompt, len(prompt)) for prompt in prompts]
        rows = self._samples([self._teachers[prompt] for prompt in prompts], random)
        return list(map(briefed, rows, prompts))

    def _for_teacher(self, row: Tokens) -> Tokens:
        return briefed(row, self._teachers[row.ids[: row.prompt_length]])

    def _samples(self, prompts: Sequence[Ids], random: np.random.Generator) -> list[Tokens]:
        most = self._settings.max_new_tokens
        return replies(self._context, prompts, most, self._sampling, random, self._teachers)


class MathSleep(Drill):
    ends_in_a_model = False
    schema: ClassVar[type[mathematics.Expanding]] = mathematics.MathSleep

    def __init__(self, context: Context, **settings: Any) -> None:
        self.settings = own = self.schema(**settings)
        super().__init__(context, own.epoch_steps)
        self.memory = Memory(context.model, [1.0, 1.0], own.rank, context.seed)

    @classmethod
    def check(cls, settings: TrialSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        super().check(settings, episodes)
        for key in ("lora", "weights", "zero_stage"):
            if getattr(settings.train, key):
                raise BadInput(
                    f"{settings.method.name} trains only its own experts, so train.{key} does not "
                    "apply; remove it, or set it for the other methods with per_cell"
                )
        own = cls.schema(**settings.method.arguments).consolidation
        return {"encoder": located_encoder(own.encoder).digest} if own.semantic_weight else {}

    def prepare(self, state: State | None) -> None:
        if state:
            self.memory.load(state.weights)

    def advance(self) -> Advance:
        own, context = self.settings.consolidation, self.context
        seed = int(np.random.SeedSequence([context.seed, self._step]).generate_state(2)[1])
        self._transfer = self.memory.plan(0, own.slots if own.expansion else 0, seed)
        with self.memory.teaching(self._transfer), closing(context.build_engine()) as engine:
            advance = self.epoch(engine)
        self.memory.activate(self._transfer)
        return replace(advance, logged=advance.logged | {"experts": self.memory.expert_count(1)})

    def learn(
        self, engine: Engine, problems: Sequence[Problem], lr: float, random: np.random.Generator
    ) -> dict[str, float]:
        context, transfer = self.context, self._transfer
        step = _FromContext(context, self.memory, self.settings, briefings(context.model, problems))
        prompts = [context.model.chat.prompt(BarePrompt(problem.question)) for problem in problems]
        lessons, rewards = step.lessons(transfer, step.written(prompts, random), random)

        def loss(part: Sequence[int]) -> Tensor:
            return step.loss(transfer, [lessons[i] for i in part])

        logged = take_step(context, engine, len(lessons), loss, lr)
        return logged | ({"imitation_reward": float(np.mean(rewards))} if rewards else {})

    def state(self) -> State:
        return State(self.memory.weights(), {"step": self._step})

    def close(self) -> None:
        self.memory.close()


class OpsdExpansion(MathSleep):
    schema = mathematics.OpsdExpansion
