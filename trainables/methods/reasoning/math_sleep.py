"""Sleep on mathematics: what the teacher reads in its context is consolidated into an expert.

The solution in the context plays the fast memory, so the fast level itself stays empty. Each epoch
is one consolidation, whose teacher is the model with all the earlier experts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.random import Generator
from torch import nn

from search_spaces.errors import BadInput
from search_spaces.schema.methods.reasoning.math_sleep import (
    ExpansionSettings,
    MathSleepSettings,
    OpsdExpansionSettings,
)
from search_spaces.schema.sweep import CellSettings, TrialSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import Episode
from trainables.method import Advance, Context, State
from trainables.methods.reasoning.adapter_experts import AdapterExperts, adapted_layers
from trainables.methods.reasoning.base import ReasoningMethod
from trainables.methods.reasoning.samples import for_teacher, prompt_pairs, sample_solutions
from trainables.methods.sleep.consolidation import Consolidation, encoder_data
from trainables.methods.sleep.memory import Memory
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.packing import Ids
from trainables.training.checks import refuse_weight_choices
from trainables.training.step import take_step


class _ContextConsolidation(Consolidation):
    """One step's consolidation, in which the teacher reads other prompts than the student."""

    def __init__(self, method: "MathSleep", teachers: dict[Ids, Ids]) -> None:
        super().__init__(method.context, method.memory, method.settings.consolidation)
        self._sampling, self._teachers = method.settings, teachers

    def teacher_samples(self, prompts: Sequence[Ids], random: Generator) -> list[Tokens]:
        """The teacher's replies, after the student's prompts; empty where none is needed."""
        if self._settings.on_policy == 1 and not self._settings.imitation_weight:
            return [Tokens(prompt, len(prompt)) for prompt in prompts]
        with self._memory.as_teacher():
            rows = self._sample([self._teachers[prompt] for prompt in prompts], random)
        return [Tokens(p + row.labels, len(p)) for p, row in zip(prompts, rows, strict=True)]

    def _for_teacher(self, row: Tokens) -> Tokens:
        return for_teacher(row, self._teachers)

    def _sample(self, prompts: Sequence[Ids], random: Generator) -> list[Tokens]:
        return sample_solutions(self._context, prompts, self._sampling, random, self._teachers)


class MathSleep(ReasoningMethod):
    """Trains one expert in each epoch, on a two-level `Memory` whose fast level is empty.

    With `train.lora`, each expert is that adapter instead.
    """

    ends_in_a_model = False
    schema: ClassVar[type[ExpansionSettings]] = MathSleepSettings
    settings: ExpansionSettings

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context, **settings)
        model = context.model
        if context.train.lora:
            self.memory = cast(Memory, AdapterExperts(model))
        else:
            self.memory = Memory(model, [1.0, 1.0], self.settings.rank, context.seed)

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        super().check(settings, episodes)
        refuse_weight_choices(settings, "its own experts", "zero_stage", takes_lora=True)
        return encoder_data(cls.schema(**settings.method.arguments).consolidation)

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        for name, layer in adapted_layers(module).items():
            if not isinstance(layer.lora_A["default"] if layer.lora_A else None, nn.Linear):
                raise BadInput(
                    f"train.lora.targets: an expert adapts linear layers, and {name} is none; "
                    "leave it out"
                )

    def prepare(self, state: State | None) -> None:
        if state:
            self.memory.load(state.weights)

    def advance(self) -> Advance:
        settings, context = self.settings.consolidation, self.context
        seed = int(np.random.SeedSequence([context.seed, self._step]).generate_state(2)[1])
        self._transfer = self.memory.plan(0, settings.slots if settings.expansion else 0, seed)
        with self.memory.training_expert(self._transfer):
            self._start_engine(None)
            advance = super().advance()
            self._release_engine()
        self.memory.activate(self._transfer)
        return replace(advance, logged=advance.logged | {"experts": self.memory.expert_count(1)})

    def learn(self, problems: Sequence[Problem], lr: float, random: Generator) -> dict[str, float]:
        context, transfer = self.context, self._transfer
        prompts, teachers = prompt_pairs(context.model, problems, self.settings.hint)
        step = _ContextConsolidation(self, teachers)
        teacher_samples = step.teacher_samples(prompts, random)
        samples, rewards = step.weighted_samples(transfer, teacher_samples, random)
        logged = take_step(context, self._engine, samples, partial(step.loss, transfer), lr)
        return logged | ({"imitation_reward": float(np.mean(rewards))} if rewards else {})

    def state(self) -> State:
        return State(self.memory.weights(), {"step": self._step})

    def close(self) -> None:
        self._release_engine()
        self.memory.close()


class OpsdExpansion(MathSleep):
    schema = OpsdExpansionSettings
