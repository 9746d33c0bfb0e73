"""The sweep file as a whole."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from search_spaces.schema.benchmarks.registry import BENCHMARKS
from search_spaces.schema.benchmarks.tofu import TofuSettings
from search_spaces.schema.comparisons import NamedComparison
from search_spaces.schema.components import Component, PlugIn, component_union
from search_spaces.schema.limits import Budget, Sharing
from search_spaces.schema.methods.losses.npo import NpoSettings
from search_spaces.schema.methods.registry import METHODS
from search_spaces.schema.model import Model
from search_spaces.schema.optimizers.registry import OPTIMIZERS
from search_spaces.schema.per_cell import PerCellRule
from search_spaces.schema.published import Published
from search_spaces.schema.report_figures import ReportFigure
from search_spaces.schema.search import Search
from search_spaces.schema.settings import Many, OneOrMore, Settings
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.registry import Diagnostics, Downstream, check_task_names
from search_spaces.schema.train import Train

Seed = Annotated[int, Field(ge=0, lt=2**32)]

if TYPE_CHECKING:
    AnyBenchmark = Component
    AnyMethod = Component
    AnyOptimizer = Component
else:
    AnyBenchmark = component_union("benchmark", *BENCHMARKS, default="tofu")
    AnyMethod = component_union("method", *METHODS)
    AnyOptimizer = component_union("optimizer", *OPTIMIZERS)


class TrialSettings(Settings):
    """All that one trial depends on, apart from its learning rate and seed."""

    model: Model
    benchmark: AnyBenchmark = TofuSettings()
    method: AnyMethod = NpoSettings()
    optimizer: AnyOptimizer = Field(default="adamw", validate_default=True)
    train: Train = Train()

    @field_validator("benchmark")
    @classmethod
    def _complete_from_model(cls, benchmark: Component, info: ValidationInfo) -> Component:
        return benchmark.for_model(info.data["model"]) if "model" in info.data else benchmark

    @model_validator(mode="after")
    def _model_suits_the_benchmark(self) -> Self:
        self.benchmark.check_model(self.model)
        return self


class CellSettings(TrialSettings):
    """The settings of one cell: those of its trials, their search, and the tasks for its winner."""

    may_change_on_resume = ("seeds", "downstream", "diagnostics")

    search: Search = Search()
    seeds: OneOrMore[Seed] = (0,)
    """The search runs on the first seed. Its winner is then repeated on the others."""
    downstream: Downstream = Downstream()
    diagnostics: Diagnostics = Diagnostics()

    @property
    def tasks(self) -> dict[str, TaskSettings]:
        return self.downstream.enabled | self.diagnostics.enabled

    @model_validator(mode="after")
    def _task_names_differ(self) -> Self:
        check_task_names(self.downstream, self.diagnostics)
        return self

    @property
    def plugins(self) -> list[PlugIn]:
        parts = (self.method, self.optimizer, self.benchmark, *self.tasks.values())
        return [part for part in parts if isinstance(part, PlugIn)]

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is repeated, which would understate the spread")
        return seeds


class Tracking(Settings):
    """The MLflow server or database that receives the metrics."""

    uri: str | None = None
    """An MLflow tracking URI; `mlflow.db` in the run folder if unset."""
    experiment: str | None = None
    """The MLflow experiment; the sweep's name if unset."""

    @field_validator("uri")
    @classmethod
    def _check_absolute_database_path(cls, uri: str | None) -> str | None:
        if uri and re.match(r"sqlite:///[^/]", uri):
            raise ValueError("give the database's absolute path, as in sqlite:////data/mlflow.db")
        return uri


class Report(Settings):
    """What the report, MLflow and the log may show."""

    quote_rows: bool = False
    """Let the report, MLflow and the log show your own rows, and answers generated from them."""
    compare: Many[NamedComparison] = ()
    """Differences to show beside the usual ones, such as `{along: method}` or
    `{against: {optimizer: adamw}}`."""
    figures: Many[ReportFigure] = ()
    """Further figures across the cells, such as `{kind: bars, title: Accuracy, x: benchmark}`."""
    published: Many[Published] = ()
    """Figures from papers, which the report sets beside the sweep's own."""


class Autoscaling(Settings):
    """The worker nodes that an autoscaling cluster can grow to."""

    nodes: PositiveInt
    """The most worker nodes."""
    cpus: PositiveInt
    """The cores of each node."""
    gpus: NonNegativeInt = 0
    """The GPUs of each node."""


class SweepSettings(Settings):
    """The settings of the sweep as a whole, which no cell can change."""

    name: Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)] = "sweep"
    """Names the report, and the experiment in MLflow."""
    description: str = ""
    """One line about the sweep, which `sweep presets` shows for a preset."""
    cells: dict[str, Any] = Field(default_factory=dict)
    """The axes: each is a dotted key with a list of values. Every combination of values is a
    cell."""
    per_cell: Many[PerCellRule] = ()
    """Rules that give some cells other settings, applied in order."""
    tracking: Tracking = Tracking()
    report: Report = Report()
    budget: Budget | None = None
    sharing: Sharing = Sharing()
    autoscaling: Autoscaling | None = None


class SweepFile(CellSettings, SweepSettings):
    """A sweep of learning rates over every combination in `cells`."""

    # An axis of `cells` may give the model.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("required"))
