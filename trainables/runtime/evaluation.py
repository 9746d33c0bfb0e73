"""Scoring one model outside a sweep."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from search_spaces.errors import BadInput
from search_spaces.schema.components import PlugIn
from search_spaces.schema.sweep import CellSettings, TrialSettings
from trainables.benchmarks.factory import open_benchmark
from trainables.errors import Diverged
from trainables.interfaces import ExampleScores, all_finite
from trainables.modeling.checks.models import check_model, check_models
from trainables.modeling.devices import select_device
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.adapters import AdapterSource, is_adapter, locate_adapter
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.model_cache import ModelCache
from trainables.runtime.keys import scoring_key, versioned_key
from trainables.store.hashing import digest
from trainables.store.records import ModelSource
from trainables.task import TargetModel
from trainables.tasks.factory import build_task, task_records
from trainables.tasks.results import task_results
from trainables.tasks.scores import score_model


@dataclass(frozen=True)
class Scores:
    """One model's scores from `sweep evaluate`."""

    metrics: dict[str, float]
    examples: list[ExampleScores]
    references: dict[str, list[ExampleScores]] = field(default_factory=dict)
    """The per-example scores of the model that it was measured against, by role."""
    epochs: list[dict[str, float]] = field(default_factory=list)


class Evaluation:
    """Scores the model `settings.model.original` on a benchmark, for `sweep evaluate`.

    Building it checks the settings and models, and `run` does the scoring. `original` is the model
    that it was trained from: the base of an adapter, or the model that scores are measured against.
    """

    def __init__(self, settings: TrialSettings, original: str | None = None) -> None:
        self._settings, model = settings, settings.model
        self._benchmark = benchmark = open_benchmark(settings.benchmark)
        if benchmark.needs_original and model.retrain:
            raise BadInput(f"{settings.benchmark.name} takes --original, not model.retrain")
        self._data = {name: digest(part) for name, part in benchmark.test_data().items()}
        names = {"original": model.original, "retrain": model.retrain}
        self._models = {role: _locate(name, original) for role, name in names.items() if name}
        if original and benchmark.needs_original:
            self._models["before"] = _locate(original)
        elif original:
            _check_is_base(original, self._models["original"])
        check_models(tuple(self._models.values()), model.template, benchmark, training=False)
        self._bf16 = _bf16(settings, self._models["original"])
        scoring = scoring_key(settings.benchmark, self._data, model.template, self._bf16)
        self.key = digest(scoring, [source.digest for source in self._models.values()])
        """A hash of all that decides the scores."""
        self.reduced = benchmark.reductions()

    def description(self) -> dict[str, Any]:
        return _description(self._settings, self._models) | {"data": self._data}

    def run(self) -> Scores:
        references = {role: self._examples(source) for role, source in self._models.items()}
        examples = references.pop("original")
        reference = next(iter(references.values()), None)
        return Scores(self._benchmark.aggregate(examples, reference), examples, references)

    def _examples(self, source: ModelSource) -> list[ExampleScores]:
        load = partial(_load_model, source, self._settings, self._bf16)
        examples = score_model(self._benchmark, load)
        if not all_finite(examples):
            raise _diverged_error(source)
        return examples


class TaskEvaluation:
    """As `Evaluation`, for the one downstream task that the settings name."""

    def __init__(self, settings: CellSettings, original: str | None = None) -> None:
        assert settings.model.original
        self._settings, self._source = settings, _locate(settings.model.original, original)
        [(name, task)] = settings.tasks.items()
        self._original = _locate(original) if original else None
        if original and not isinstance(task, PlugIn):  # A plug-in may compare with Original.
            _check_is_base(original, self._source)
        if isinstance(self._source, AdapterSource):  # As a sweep's tasks get it.
            self._source = self._source.model_copy(update={"merged": True})
        benchmark = open_benchmark(settings.benchmark)
        self._bf16 = _bf16(settings, self._source)
        scoring = versioned_key(digest(settings.model.template, self._bf16))
        self._task = build_task(task, settings, benchmark)
        check_model(self._source, settings.model.template, benchmark, self._task.test_examples())
        # The benchmark's rows are not hashed, since a task that ignores them must not fetch them.
        inputs = digest(settings.benchmark, self._original and self._original.digest)
        records = task_records(settings.tasks, settings, benchmark, self._source, scoring, inputs)
        record = records[name]
        self.key, self.reduced = digest(record.key, self._source.digest), record.reduced

    def description(self) -> dict[str, Any]:
        tasks = {"downstream": self._settings.downstream.model_dump(mode="json")}
        return _description(self._settings, {"original": self._source}) | tasks

    def run(self) -> Scores:
        load = partial(_load_model, self._source, self._settings, self._bf16)
        scores = Scores({}, [])
        try:
            results = list(task_results(self._task, TargetModel(load, self._load_original)))
        except Diverged as error:
            raise BadInput(f"training diverged: {error}; lower the task's lr") from None
        for result in results:
            if not all_finite([result.metrics, result.examples]):
                raise _diverged_error(self._source)
            when = {} if result.epoch is None else {"epoch": result.epoch}
            scores.metrics.update(result.metrics)
            scores.examples.extend(row | when for row in result.examples)
            scores.epochs.extend([when | result.metrics] if when else [])
        return scores

    def _load_original(self) -> LanguageModel:
        if not self._original:
            raise BadInput("the task compares the model with Original; add --original MODEL")
        return _load_model(self._original, self._settings, self._bf16)


def _locate(name: str, original: str | None = None) -> ModelSource:
    return locate_adapter(name, original) if is_adapter(name) else locate_model(name)


def _check_is_base(original: str, source: ModelSource) -> None:
    """Where no score is measured against Original, it can only be there to carry an adapter."""
    if not isinstance(source, AdapterSource) or source.base.name != original:
        raise BadInput(
            f"--original: {original} is not the model that {source.name} was trained on, and no "
            "score here is measured against it; leave it out"
        )


def _device(settings: TrialSettings) -> str:
    return select_device(settings.train.device, torch.cuda.is_available())


def _bf16(settings: TrialSettings, scored: ModelSource) -> bool:
    """An adapter is scored in float32, as in a sweep."""
    is_whole = not isinstance(scored, AdapterSource)
    return is_whole and settings.train.uses_bf16(_device(settings) == "cuda")


def _load_model(source: ModelSource, settings: TrialSettings, bf16: bool) -> LanguageModel:
    cache = ModelCache(torch.device(_device(settings)))
    return cache.load(source, settings.model.template, bf16, False)


def _description(settings: TrialSettings, models: dict[str, ModelSource]) -> dict[str, Any]:
    return {
        "models": {role: model.model_dump(exclude={"built_by"}) for role, model in models.items()},
        "benchmark": settings.benchmark.model_dump(mode="json"),
    }


def _diverged_error(source: ModelSource) -> BadInput:
    return BadInput(f"{source.name} gives scores that are not finite; its weights have diverged")
