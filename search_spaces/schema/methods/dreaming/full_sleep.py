"""Settings of full Sleep."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from search_spaces.schema.former_defaults import Formerly
from search_spaces.schema.methods.dreaming.seal import SelfEditingSettings
from search_spaces.schema.methods.sleep.sleep import SleepSettings
from search_spaces.schema.settings import OneOrMore, Settings, Share
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class WakeTraining(Settings):
    """How the memory levels are trained on a task's text or demonstrations, or on a stream's
    episode."""

    epochs: PositiveInt = 8
    """Passes over the task's rows."""
    batch_size: PositiveInt = 1
    """Rows in one batch."""
    lr_scale: PositiveFloat = 1.0
    """The learning rate, as a multiple of the trial's."""
    review: Annotated[bool, Formerly(False)] = True
    """Then go over a task's rows again, until every level but the slowest has been consolidated
    with those rows as its prompts. If false, a single passage never prompts its consolidation. A
    stream has no review."""


class TaskMemorySettings(SleepSettings):
    intervals: OneOrMore[PositiveInt] = (1, 2, 4, 8)
    """Batches between two updates of each level, fastest first."""


class FullSleepSettings(SelfEditingSettings):
    """Full Sleep: each task is consolidated into memory levels, and the model then trains on
    dreams, which are data that it writes itself."""

    implementation = "trainables.methods.dreaming.full_sleep:FullSleep"
    name: str = "full_sleep"
    memory: TaskMemorySettings = TaskMemorySettings()
    """The memory levels that learn a task, and how they are consolidated."""
    wake: WakeTraining = WakeTraining()
    dreaming: bool = True
    """If false, the model answers from the consolidated memory, and writes no dreams."""
    random_expert: bool = True
    """Write each dream with one randomly chosen expert switched on in each block."""
    gradient_selection: bool = True
    """Choose the dreams to try by their gradients. If false, they are tried in the order of
    writing."""
    kept_share: Annotated[float, Field(ge=0.01, le=1)] = 0.25
    """The share of the written dreams that is tried."""
    random_share: Share = 0.2
    """The share of the tried dreams that is chosen at random, and not by gradient."""

    @model_validator(mode="after")
    def _has_experts_to_draw(self) -> Self:
        grows = self.memory.expansion and len(self.memory.active_intervals) > 1
        if self.dreaming and self.random_expert and not grows:
            raise ValueError(
                "random_expert needs experts, which come with memory.expansion and two levels "
                "or more; set random_expert to false"
            )
        return self

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        trial, generator = super().memory_use(rows, train)
        waking = train.model_copy(update={"batch_size": self.wake.batch_size})
        sleep = self.memory.memory_use(rows, waking)
        return [*sleep, replace(trial, levels=sleep[0].levels), generator]
