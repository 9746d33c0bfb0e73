"""The `search` section: the rates to try, and when to stop trying one."""

import math
from collections.abc import Sequence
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

from search_spaces.schema.learning_rates import log_spaced, rates_within
from search_spaces.schema.settings import OneOrMore, Settings, T
from search_spaces.schema.train import Hardware

MAX_TRIALS = 10_000
_DEFAULT_EXTENSIONS = 8
# The forecast's rungs, as shares of a trial. A later one would not pay for its scoring.
_RUNG_SHARES = (0.1, 0.2, 0.4, 0.6)
# What a peak search tends to add to its starting rates, for plans and progress.
_TYPICAL_REFINEMENTS = 3

_UNSEARCHABLE = {"method", "method.name", "train.epochs"}
_UNSEARCHABLE |= {f"train.{key}" for key in Hardware.model_fields}


class Range(Settings):
    low: float
    """The lowest value."""
    high: float
    """The highest value."""
    log: bool = True
    """Space the values by ratio, not by difference. It must be true for `lr`."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError(
                f"low ({self.low:g}) must be below high ({self.high:g}); "
                "swap them, or give one value instead of a range"
            )
        if self.log and self.low <= 0:
            raise ValueError(f"low ({self.low:g}) must be above 0 on a log scale")
        return self


RangeOrList = Annotated[
    Annotated[Range, Tag("<range>")] | Annotated[OneOrMore[T], Tag("<values>")],
    Discriminator(lambda value: "<range>" if isinstance(value, dict | Range) else "<values>"),
]


class Search(Settings):
    """The learning rates that each cell tries, when a trial is stopped, and which trial wins."""

    may_change_on_resume = (
        *("lr", "trials", "sampler", "rates_per_doubling", "extend", "race", "confirm_top"),
        *("maximize", "minimize", "keep", "after_attack", "attack_margin"),
        *("max_paused", "max_concurrent"),
    )

    lr: RangeOrList[PositiveFloat] | None = Range(low=2e-6, high=2e-4)
    """The learning rates: a range to search from, or a list or one rate to run as given. Null for a
    method that has no learning rate."""
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 8
    """How many rates of the range a cell starts with. At 1, only the middle of the range runs. For
    Optuna, the most trials of a cell."""
    sampler: Literal["peak", "grid", "optuna"] = "peak"
    """`peak` adds rates to those it starts with until it has found the best. `grid` runs the evenly
    spaced rates alone. `optuna` runs a seeded TPE study in each cell."""
    rates_per_doubling: Annotated[int, Field(ge=1, le=64)] = 4
    """With `sampler: peak`, how finely the best rate is located. At 4, rates are a factor of 1.19
    apart."""
    space: dict[str, RangeOrList[bool | int | float | str]] = Field(default_factory=dict)
    """Further settings for Optuna to search, such as `method.beta: {low: 0.05, high: 0.5}`."""
    pruning: Literal["forecast", "asha", "none"] = "forecast"
    """How poor trials are stopped early: by a forecast of their final score, by their score so far
    (`asha`), or never."""
    grace_epochs: PositiveInt = 2
    """With `pruning: asha`, the epoch of the first rung, before which no trial is stopped."""
    reduction_factor: Annotated[int, Field(ge=2)] = 2
    """With `pruning: asha`, one trial in this many goes on at each rung, and each rung is this many
    times later than the last."""
    extend: NonNegativeInt | None = None
    """While the best rate is at an end of those tried, the search takes up to this many steps
    beyond that end. If unset, 8 for a peak search, and none for a grid or a list."""
    race: bool = True
    """Let any rate that could still win run on the other seeds, and drop one that collapses there.
    If false, just the best `confirm_top` run, and the best mean wins."""
    confirm_top: PositiveInt = 1
    """At least this many of the best trials are repeated on the other seeds."""
    maximize: str | None = None
    """The metric that chooses the winner, in place of the benchmark's objective."""
    minimize: str | None = None
    """The same, for a metric of which less is better."""
    keep: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)
    """The share of Original's score that a winner must keep on every seed, for metrics of which
    more is better. `{util: 0.95}` asks for 95% of its utility."""
    epoch: Literal["last", "best"] = "last"
    """Whether a rate counts with its last epoch or its best. The best is chosen on the first seed,
    and every seed then stops there."""
    after_attack: str | None = None
    """Choose among the best `confirm_top` rates the one that gives away least under an attack:
    `TASK.METRIC`, such as `relearning.es_unseen`, or `worst_case` for the highest recovery."""
    attack_margin: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """With `after_attack`, the share of the cell's scale by which a finalist's objective may trail
    the best. It keeps out broken models, which give nothing away."""
    max_paused: NonNegativeInt = 2
    """The most pruned trials of a cell that keep a checkpoint for a second chance."""
    max_concurrent: PositiveInt | None = None
    """The most trials that run at once in the whole sweep; as many as fit the cluster if unset."""

    @model_validator(mode="after")
    def _check_lr_and_space(self) -> Self:
        if isinstance(self.lr, Range) and not self.lr.log:
            raise ValueError("lr is searched on a log scale; list the rates for another spacing")
        if isinstance(self.lr, Range) and math.isinf(self.lr.high / self.lr.low):
            raise ValueError("lr spans too many powers of ten; narrow the range")
        if self.maximize and self.minimize:
            raise ValueError("give `maximize` or `minimize`, not both; `keep` adds a constraint")
        if self.space and self.sampler != "optuna":
            raise ValueError("`space` needs `sampler: optuna`; for a grid, use an axis of `cells`")
        for key in self.space:
            if key.split(".")[0] not in ("method", "optimizer", "train") or key in _UNSEARCHABLE:
                raise ValueError(
                    f"space: trials that differ in {key} cannot be ranked against each other; "
                    "make it an axis of `cells`"
                )
        return self

    @model_validator(mode="after")
    def _check_after_attack(self) -> Self:
        if self.after_attack is None:
            return self
        if self.size < 2:
            raise ValueError("after_attack has only one trial to choose from; give more rates")
        if self.confirm_top < 2:
            raise ValueError(
                "after_attack chooses among the best `confirm_top` rates, which is only one; "
                "set search.confirm_top to 2 or more"
            )
        if (self.maximize or self.minimize) and not self.keep:
            raise ValueError(
                "after_attack with `maximize` or `minimize` could choose a broken model, which "
                "gives nothing away; add a floor on utility with search.keep"
            )
        return self

    @property
    def finds_peak(self) -> bool:
        return self.sampler == "peak" and isinstance(self.lr, Range) and self.trials > 1

    @property
    def extensions(self) -> int:
        """The most steps that the search takes beyond its range."""
        return _DEFAULT_EXTENSIONS * self.finds_peak if self.extend is None else self.extend

    def grid(self) -> tuple[float | None, ...]:
        """The rates that the search starts with, rising."""
        if self.lr is None:
            return (None,)
        if not isinstance(self.lr, Range):
            return tuple(sorted(set(self.lr)))
        return log_spaced(self.lr.low, self.lr.high, self.trials)

    def drawable_rates(self) -> Sequence[float | None] | None:
        """The rates that Optuna can draw; None if there are more than any study has trials."""
        if isinstance(self.lr, Range):
            return rates_within(self.lr.low, self.lr.high)
        return self.grid()

    def forecast_rungs(self, total: int) -> tuple[int, ...]:
        """The units, short of a trial's `total`, after which the forecast has it scored."""
        return tuple(sorted({max(1, round(share * total)) for share in _RUNG_SHARES} - {total}))

    def asha_rungs(self, total: int) -> tuple[int, ...]:
        """The same for ASHA."""
        rungs, rung = [], self.grace_epochs
        while rung < total:
            rungs.append(rung)
            rung *= self.reduction_factor
        return tuple(rungs)

    def extreme_draws(self) -> list[dict[str, Any]]:
        """Draws that take one dimension of `space` to each of its ends, or each of its choices."""
        return [
            {key: value}
            for key, values in self.space.items()
            for value in ((values.low, values.high) if isinstance(values, Range) else values)
        ]

    @property
    def size(self) -> int:
        """Search trials in a cell, before any are added; `Cell.search_trials` bounds a `space`."""
        if self.sampler != "optuna":
            return len(self.grid())
        rates = None if self.space else self.drawable_rates()
        return min(self.trials, len(rates)) if rates else self.trials

    @property
    def typical_additions(self) -> int:
        """About how many trials the search adds to those that it starts with."""
        return _TYPICAL_REFINEMENTS * self.finds_peak
