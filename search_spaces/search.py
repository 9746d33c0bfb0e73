"""The `search` section: the rates to try, and when to stop trying one."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from search_spaces.settings import Many, Settings
from search_spaces.train import Hardware

MAX_TRIALS = 10_000

_FIXED = {"method", "method.name", "train.epochs", *(f"train.{k}" for k in Hardware.model_fields)}


class Range(Settings):
    low: float
    high: float
    log: bool = True
    """Space the values by ratio, not by difference. It must be true for `lr`."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError(
                f"low ({self.low:g}) must be below high ({self.high:g}); "
                "swap them, or give one value instead of a range"
            )
        if self.log and self.low <= 0:
            raise ValueError(f"low ({self.low:g}) must be above 0 on a log scale")
        return self


def _form(given: Any) -> str:
    return "<range>" if isinstance(given, dict | Range) else "<values>"


Rates = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[Many[PositiveFloat], Field(min_length=1), Tag("<values>")],
    Discriminator(_form),
]
Dimension = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[Many[bool | int | float | str], Field(min_length=1), Tag("<values>")],
    Discriminator(_form),
]


def rounded(rate: float) -> float:
    """Four significant digits, so that the rate printed is the rate trained."""
    return float(f"{rate:.4g}")


@lru_cache(maxsize=64)
def _spaced(low: float, high: float, count: int) -> tuple[float, ...]:
    shares = [i / (count - 1) for i in range(count)] if count > 1 else [0.5]
    return tuple(sorted({rounded(low * (high / low) ** share) for share in shares}))


@lru_cache(maxsize=64)
def _rates_within(low: float, high: float) -> tuple[float, ...] | None:
    """Every rate that a draw can be rounded to; None if no study could try them all."""
    if high > 100 * low:  # Each power of ten has 9,000.
        return None
    powers = range(math.floor(math.log10(low)) - 3, math.floor(math.log10(high)) - 2)
    rates = (float(f"{digits}e{power}") for power in powers for digits in range(1000, 10_000))
    ends = {min(max(rounded(end), low), high) for end in (low, high)}
    return tuple(sorted({rate for rate in rates if low <= rate <= high} | ends))


class Search(Settings):
    lr: Rates | None = Range(low=2e-6, high=2e-4)
    """A range, a list or one rate. Null for a method that has no learning rate."""
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 8
    """Rates taken from a range, or the most trials of an Optuna study, in each cell."""
    sampler: Literal["grid", "optuna"] = "grid"
    """`optuna` is one seeded TPE study for each cell."""
    space: dict[str, Dimension] = Field(default_factory=dict)
    """Further settings for Optuna to search, such as `method.beta: {low: 0.05, high: 0.5}`."""
    pruning: Literal["forecast", "asha", "none"] = "forecast"
    """Stop trials by a forecast of their final score, by their score so far, or never."""
    grace_epochs: PositiveInt = 2
    """The first rung of `pruning: asha`."""
    reduction_factor: Annotated[int, Field(ge=2)] = 2
    """`asha` keeps one trial in so many at a rung, and spaces the rungs by the same factor."""
    extend: NonNegativeInt = 0
    """How many rates a grid may add, at its own ratio, while the winner is at its edge."""
    confirm_top: PositiveInt = 1
    """How many of the best trials run on the other seeds; the best mean over seeds wins."""
    max_concurrent: PositiveInt | None = None
    """Most trials at once in the whole sweep; as many as the cluster fits if unset."""

    @model_validator(mode="after")
    def _is_searchable(self) -> Self:
        if isinstance(self.lr, Range) and not self.lr.log:
            raise ValueError("lr is searched on a log scale; list the rates for another spacing")
        if isinstance(self.lr, Range) and math.isinf(self.lr.high / self.lr.low):
            raise ValueError("lr spans too many powers of ten; narrow the range")
        if self.space and self.sampler != "optuna":
            raise ValueError("`space` needs `sampler: optuna`; for a grid, use an axis of `cells`")
        for key in self.space:
            if key.split(".")[0] not in ("method", "optimizer", "train") or key in _FIXED:
                raise ValueError(
                    f"space: trials that differ in {key} cannot be ranked against each other; "
                    "make it an axis of `cells`"
                )
        return self

    def grid(self) -> tuple[float | None, ...]:
        """The rates of a grid search, rising."""
        if self.lr is None:
            return (None,)
        if not isinstance(self.lr, Range):
            return tuple(sorted(set(self.lr)))
        return _spaced(self.lr.low, self.lr.high, self.trials)

    def drawable_rates(self) -> Sequence[float | None] | None:
        """The rates that Optuna can draw; None if there are more than any study has trials."""
        if isinstance(self.lr, Range):
            return _rates_within(self.lr.low, self.lr.high)
        return self.grid()

    def extremes(self) -> list[dict[str, Any]]:
        """Draws that take one dimension of `space` to each of its ends, or each of its choices."""
        return [
            {key: value}
            for key, values in self.space.items()
            for value in ((values.low, values.high) if isinstance(values, Range) else values)
        ]

    @property
    def size(self) -> int:
        """Search trials in a cell, before any extension; `Cell.search_trials` bounds a `space`."""
        if self.sampler == "grid":
            return len(self.grid())
        rates = None if self.space else self.drawable_rates()
        return min(self.trials, len(rates)) if rates else self.trials
