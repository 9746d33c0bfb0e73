"""Settings of memory levels, which Sleep builds on."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from search_spaces.schema.components import Component
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class LevelsSettings(Component):
    """Memory levels are low-rank branches of the model that are updated at different intervals."""

    intervals: OneOrMore[PositiveInt] = (1, 4, 16, 64)
    """Batches between two updates of each level, fastest first."""
    levels: PositiveInt | None = None
    """Use only this many levels, with the first of the `intervals`."""
    rank: PositiveInt = 64
    """The rank of each level's branch, and of each expert."""
    accumulate: Literal["sum", "mean"] = "sum"
    """Whether a level's update is the sum or the mean of the optimizer's steps since its last
    update."""

    @property
    def active_intervals(self) -> tuple[int, ...]:
        return self.intervals[: self.levels]

    @model_validator(mode="after")
    def _go_from_fast_to_slow(self) -> Self:
        if any(fast >= slow for fast, slow in pairwise(self.intervals)):
            raise ValueError("each of the intervals must be longer than the one before")
        if (self.levels or 0) > len(self.intervals):
            raise ValueError(f"{self.levels} levels need as many intervals; list more")
        return self

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        positions, levels = train.micro_rows * rows.tokens, len(self.active_intervals)
        return [MethodMemory(positions, frozen=True, levels=levels, level_rank=self.rank)]


class MemoryLevelsSettings(LevelsSettings):
    """Memory levels without sleep: a Continuum Memory System, which is only a part of the Hope
    model."""

    implementation = "trainables.methods.sleep.memory_levels:MemoryLevels"
    name: str = "memory_levels"
