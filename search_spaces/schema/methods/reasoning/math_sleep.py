"""Settings of Sleep on mathematics."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, PositiveInt

from search_spaces.paths import ModelLocation
from search_spaces.schema.methods.reasoning.base import DistillationSettings
from search_spaces.schema.methods.sleep.sleep import ENCODER, SleepSettings
from search_spaces.schema.settings import Share
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class ExpansionSettings(DistillationSettings):
    rank: PositiveInt = 64
    """The rank of each low-rank expert. With `train.lora` each expert is that adapter, and this
    is not used."""
    slots: PositiveInt = 8
    """The most experts. Later epochs go on training the oldest."""

    @property
    def consolidation(self) -> SleepSettings:
        shared = self.model_dump(include=set(SleepSettings.model_fields) - {"name"})
        return SleepSettings(**shared, anchor=0)  # No level is updated.

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        step = self.consolidation.memory_use(rows, train)[-1]
        if train.lora:
            return [MethodMemory(step.positions, step.sampled)]
        return [replace(step, levels=2)]


class OpsdExpansionSettings(ExpansionSettings):
    """OPSD's loss, trained into a new expert in each epoch."""

    implementation = "trainables.methods.reasoning.math_sleep:OpsdExpansion"
    name: str = "opsd_expansion"

    @property
    def consolidation(self) -> SleepSettings:
        return super().consolidation.model_copy(update={"on_policy": 1.0, "imitation": False})


class MathSleepSettings(ExpansionSettings):
    """Sleep's consolidation, with the solution in the teacher's context as the fast memory.

    Its settings mean what they do for `sleep`.
    """

    implementation = "trainables.methods.reasoning.math_sleep:MathSleep"
    name: str = "math_sleep"
    expansion: bool = True
    on_policy: Share = 0.5
    imitation: bool = True
    alpha: Share = 0.5
    continuations: Annotated[int, Field(ge=2)] = 4
    semantic_reward: bool = True
    gamma: Share = 0.5
    encoder: ModelLocation = ENCODER
    similarity: Annotated[float, Field(ge=-1, le=1)] = 0.8
    max_distance: Share = 0.5
