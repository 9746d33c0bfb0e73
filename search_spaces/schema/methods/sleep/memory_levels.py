"""Settings of memory levels, which Sleep builds on."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from search_spaces.schema.components import Component
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class LevelSchedule(Component):
    """Levels are groups of weights that are updated at different intervals."""

    intervals: OneOrMore[PositiveInt] = (1, 4, 16, 64)
    """Batches between two updates of each level, fastest first."""
    levels: PositiveInt | None = None
    """Use only this many levels, with the first of the `intervals`."""
    slowest: PositiveInt | None = None
    """The slowest level's interval, whatever the number of levels. The others then rise to it by
    equal factors, from the first of the `intervals`."""
    accumulate: Literal["sum", "mean"] = "sum"
    """Whether a level's update is the sum or the mean of the optimizer's steps since its last
    update."""
    lr_scales: OneOrMore[NonNegativeFloat] | None = None
    """Each level's learning rate as a multiple of the trial's, fastest first, or one number for
    all; 1 if unset. At 0 a level learns nothing from the rows."""

    @property
    def active_intervals(self) -> tuple[int, ...]:
        if not self.slowest:
            return self.intervals[: self.levels]
        faster, first = (self.levels or len(self.intervals)) - 1, self.intervals[0]
        rising = (first * (self.slowest / first) ** (level / faster) for level in range(faster))
        return (*map(round, rising), self.slowest)

    @property
    def active_scales(self) -> tuple[float, ...]:
        scales, count = self.lr_scales or (1.0,), len(self.active_intervals)
        return scales * count if len(scales) == 1 else scales[:count]

    @property
    def shares(self) -> list[float]:
        """For each active level, the multiple of the optimizer's steps that an update applies."""
        averages = self.accumulate == "mean"
        pairs = zip(self.active_scales, self.active_intervals, strict=True)
        return [scale / interval if averages else scale for scale, interval in pairs]

    @model_validator(mode="after")
    def _go_from_fast_to_slow(self) -> Self:
        if any(fast >= slow for fast, slow in pairwise(self.intervals)):
            raise ValueError("each of the intervals must be longer than the one before")
        if any(fast >= slow for fast, slow in pairwise(self.active_intervals)):
            raise ValueError(
                f"the levels' intervals would be {self.active_intervals}; "
                "raise slowest, or lower levels"
            )
        if self.slowest and 1 < len(self.lr_scales or ()) < len(self.active_intervals):
            raise ValueError("lr_scales has fewer numbers than there are levels; list more")
        if not self.slowest and (self.levels or 0) > len(self.intervals):
            raise ValueError(f"{self.levels} levels need as many intervals; list more")
        return self

    @model_validator(mode="after")
    def _has_a_rate_for_each_level(self) -> Self:
        counts = len(self.active_intervals), len(self.intervals)
        if self.lr_scales and len(self.lr_scales) not in (1, *counts):
            raise ValueError(f"lr_scales needs one number for each of the {counts[0]} levels")
        if not any(self.shares):
            raise ValueError("with these lr_scales no level would learn; raise one above 0")
        return self


class LevelsSettings(LevelSchedule):
    """Memory levels are low-rank branches of the model that are updated at different intervals."""

    rank: PositiveInt = 64
    """The rank of each level's branch, and of each expert."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        positions, levels = train.micro_rows * rows.tokens, len(self.active_intervals)
        return [MethodMemory(positions, frozen=True, levels=levels, level_rank=self.rank)]


class MemoryLevelsSettings(LevelsSettings):
    """Memory levels without sleep: a Continuum Memory System, which is only a part of the Hope
    model."""

    implementation = "trainables.methods.sleep.memory_levels:MemoryLevels"
    name: str = "memory_levels"
