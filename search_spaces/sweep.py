"""The sweep file as a whole."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from search_spaces.benchmarks import AnyBenchmark, Tofu
from search_spaces.diagnostics import Diagnostics
from search_spaces.downstream import Downstream
from search_spaces.methods import AnyMethod, Npo
from search_spaces.model import Model
from search_spaces.optimizers import AnyOptimizer, OptimizerSettings
from search_spaces.search import Search
from search_spaces.settings import Component, Many, Settings
from search_spaces.tasks import TaskSettings
from search_spaces.train import Train

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class TrialSettings(Settings):
    """All that one trial depends on, but its rate and seed."""

    model: Model
    benchmark: AnyBenchmark = Tofu()
    method: AnyMethod = Npo()
    optimizer: AnyOptimizer = Field(default="adamw", validate_default=True)
    train: Train = Train()

    @field_validator("benchmark")
    @classmethod
    def _fits_the_model(cls, benchmark: Component, known: ValidationInfo) -> Component:
        return benchmark.for_model(known.data["model"]) if "model" in known.data else benchmark

    @model_validator(mode="after")
    def _retrain_belongs_to_the_split(self) -> Self:
        if isinstance(self.benchmark, Tofu) and self.model.retrain:
            self.benchmark.check_retrain(self.model.retrain)
        return self

    @model_validator(mode="after")
    def _optimizer_sees_whole_tensors(self) -> Self:
        optimizer = self.optimizer
        entry_wise = (
            isinstance(optimizer, OptimizerSettings)
            and not optimizer.needs_matrices
            and optimizer.arguments.get("curvature") != "sampled"
        )
        if self.train.zero_stage and not entry_wise:
            raise ValueError(
                f"train.zero_stage={self.train.zero_stage} hands the optimizer one flat vector, "
                f"but {optimizer.name} is not known to work entry by entry, and flattened "
                "matrices would silently change its update; set train.zero_stage=0, which "
                "shards its state by whole matrices"
            )
        return self


class CellSettings(TrialSettings):
    search: Search = Search()
    seeds: Annotated[Many[Seed], Field(min_length=1)] = (0,)
    """The first is searched on; the winner then runs on the others."""
    downstream: Downstream = Downstream()
    diagnostics: Diagnostics = Diagnostics()

    @property
    def tasks(self) -> dict[str, TaskSettings]:
        return self.downstream.chosen | self.diagnostics.chosen

    @field_validator("seeds")
    @classmethod
    def _differ(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is repeated, which would understate the spread")
        return seeds


class Rule(Settings):
    """Settings for some cells only."""

    when: dict[str, Any]
    """Dotted key → value, or list of values; a cell must match every key."""
    set: dict[str, Any]
    """Dotted key → value."""


class Tracking(Settings):
    """Where the curves go."""

    uri: str | None = None
    """An MLflow tracking URI; `mlflow.db` in the run folder if unset."""
    experiment: str | None = None
    """The sweep's name if unset."""

    @field_validator("uri")
    @classmethod
    def _is_the_same_from_anywhere(cls, uri: str | None) -> str | None:
        if uri and re.match(r"sqlite:///[^/]", uri):
            raise ValueError("give the database's absolute path, as in sqlite:////data/mlflow.db")
        return uri


class Report(Settings):
    """What may leave the run folder."""

    quote_rows: bool = False
    """Let the report, MLflow and the log show your own rows, and answers generated from them."""


class Autoscaling(Settings):
    """The worker nodes that the cluster's autoscaler can reach."""

    nodes: PositiveInt
    cpus: PositiveInt
    """On each node."""
    gpus: NonNegativeInt = 0
    """On each node."""


class Outline(Settings):
    """What belongs to the sweep and not to a cell."""

    name: Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)] = "sweep"
    """Names the report, and the experiment in MLflow."""
    description: str = ""
    """Shown by `sweep presets`."""
    cells: dict[str, Any] = Field(default_factory=dict)
    """Dotted key → list of values. Every combination is a cell."""
    per_cell: Many[Rule] = ()
    """Rules that give some cells other settings, applied in order."""
    tracking: Tracking = Tracking()
    report: Report = Report()
    autoscaling: Autoscaling | None = None


class SweepFile(CellSettings, Outline):
    """A sweep of learning rates over every combination in `cells`."""

    # An axis of `cells` may give the model.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("required"))
