"""The task: an evaluation that runs on each cell's winner, and on Original and Retrain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import MappingProxyType
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.components import Component
from search_spaces.schema.metrics import Metric
from search_spaces.schema.model import Template
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure, PcaPlot, Plot
from search_spaces.schema.train import Hardware
from trainables.interfaces import Benchmark, Example, ExampleScores, Predictor
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import ModelSource, Role, View

__all__ = [
    "Attack",
    "CannotRun",
    "Figure",
    "Metric",
    "PcaPlot",
    "Plot",
    "TargetModel",
    "Task",
    "TaskContext",
    "TaskResult",
]


class CannotRun(BadInput):
    """Raised by `Task.check` if the sweep lacks what the task needs, such as a kind of row.

    The message says what is lacking. It is shown in the report, so it must quote no row.
    """


@dataclass(frozen=True)
class TaskContext:
    """What a task is built with, besides its own arguments.

    Cells share a downstream task's results on Original and Retrain, so it is told nothing that
    may differ between those cells, apart from the hardware.
    """

    benchmark: Benchmark
    """The cell's benchmark, whose `episodes()` hold the rows to forget and to retain. Requests
    that arrived in turn are one episode here, with the forget rows of them all."""
    template: Template
    """The sweep's `model.template`, by which a question and its answer become tokens."""
    hardware: Hardware
    """The `train` settings that may change speed and memory, but not results, for one worker.
    `micro_batch_size` is always set, and is halved after the task runs out of memory."""
    _settings: TrialSettings | None = None
    benchmark_settings: Component | None = None
    """The settings that `benchmark` was built from."""
    base_model: str | None = None
    """The sweep's `model.base`. Cells may differ in it, so a task that reads that model must put
    its hash in `test_data`."""

    @property
    def settings(self) -> TrialSettings:
        """The winner's `model`, `benchmark`, `method`, `optimizer` and `train`, for diagnostics."""
        if self._settings is None:
            raise BadInput(
                "a task under `downstream` cannot read `context.settings`, because cells share "
                "its results on Original and Retrain; list it under `diagnostics`, or give it the "
                "value as an argument, which `per_cell` can vary"
            )
        return self._settings


@dataclass(frozen=True)
class TargetModel:
    """The model that a task is run on: one seed of a winner, Original or Retrain.

    Nothing is loaded until the task asks. Each load gives a new copy on the task's device, with
    any adapter merged, which the task may train or change.
    """

    load: Callable[[], LanguageModel]
    """Its `module` is the transformers model, and its `chat.tokenizer` is the tokenizer."""
    load_original: Callable[[], LanguageModel]
    """The model that a winner started from. For Original and Retrain, that model itself."""
    lr: float = 0.0
    seed: int = 0
    """The learning rate and seed of the trial that trained it; 0 for Original and Retrain."""
    reference_scores: Sequence[ExampleScores] | None = None
    """The second argument for the benchmark's `aggregate`, for a task that scores with it."""
    score_reference: Callable[[Benchmark], Sequence[ExampleScores] | None] = lambda _: None
    """The same for another benchmark, for which it loads and scores the reference model."""
    references: Mapping[Role, Callable[[], LanguageModel]] = field(
        default_factory=dict, kw_only=True
    )
    """Loads the sweep's `"original"` or `"retrain"`, whichever model the task is run on. It holds
    only those that the task's `references` and `optional_references` name, and that exist."""

    def load_predictor(self) -> Predictor:
        """Load the model to score answers and generate them, in the sweep's chat template."""
        return ModelPredictor(self.load())


@dataclass(frozen=True)
class TaskResult:
    """The scores from one unit of a task's work. Each is stored as soon as it is yielded."""

    metrics: dict[str, float]
    """Shown in the report and in MLflow. A value that is not finite ends the task as diverged."""
    examples: list[ExampleScores] = field(default_factory=list)
    """The rows behind the metrics, of JSON-like values, arrays and tensors. They stay in the run
    folder, so they may quote text."""
    epoch: int | None = None
    """Set it, rising, in all results of a task that measures the same metrics again and again."""


class Task(ABC):
    """An evaluation of finished models, named under `downstream` or `diagnostics` in a sweep file.

    It is built with a `TaskContext` and the keys that the sweep file gives it: once to be checked
    before the sweep starts, and again for each model, in a process with at most one GPU. So keep
    `__init__` cheap, and load models in `run`.

    Example:
        class ForgetLoss(Task):
            def run(self, target):
                rows = self.context.benchmark.episodes()[0].forget
                scores = target.load_predictor().score(rows)
                yield TaskResult({"nll": mean(-score.logprobs.mean() for score in scores)})
    """

    units: int = 1
    """How many results `run` yields. With fewer, the report says that the task ended early."""
    unit: str = "part"
    """What `sweep status` calls one of them."""
    views: Sequence[Figure | View] | None = None
    """What the report shows beside the table of all metrics. If None, a plot of each metric."""
    definitions: Sequence[Metric] = ()
    """What its metrics mean, and which of them the report's findings may quote."""
    attacks: Sequence[Attack] = ()
    """Its columns in the table of recovery: the metrics that are knowledge after an attack."""
    warnings: Mapping[str, str] = MappingProxyType({})
    """The last part of a metric's name → what the report warns of where that metric is not 0."""
    references: Sequence[Role] = ()
    """The models that it loads through `target.references`: `"original"`, `"retrain"` or both.
    It cannot run without them, and its results are keyed by their weights."""
    optional_references: Sequence[Role] = ()
    """The same, for models that it can do without."""

    def __init__(self, context: TaskContext) -> None:
        self.context = context

    @abstractmethod
    def run(self, target: TargetModel) -> Iterable[TaskResult]:
        """Evaluate one model. The global random generators are seeded with `target.seed`."""

    def resume(self, target: TargetModel, done: int) -> Iterable[TaskResult]:
        """Yield the results after the first `done`, which an interrupted attempt has stored.

        The default runs the task from its start. Override it to skip the work that is done.
        """
        return islice(self.run(target), done, None)

    def check(self, source: ModelSource) -> None:  # noqa: B027
        """Raise `BadInput` if the task cannot run. Called before anything trains.

        `source.name` and `source.revision` locate a model with the winners' architecture and
        tokenizer, for `AutoConfig` or `AutoTokenizer`. Load no weights.
        """

    def test_data(self) -> Any:
        """A JSON-like value of whatever else the task reads, such as rows from the hub.

        It is hashed with the task's code, its arguments and the benchmark's rows. When any of them
        changes, the task runs again, and its earlier results are no longer shown.
        """
        return None

    def test_examples(self) -> Sequence[Example]:
        """Rows that the task scores. One past the model's window is refused at the start."""
        return ()

    def reductions(self) -> tuple[str, ...]:
        """How its scores fall short of their published definition. The report prints these."""
        return ()
