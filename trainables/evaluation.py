"""Scoring one model outside a sweep."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from search_spaces.errors import BadInput
from search_spaces.sweep import CellSettings, TrialSettings
from trainables.downstream.opening import open_task, task_records
from trainables.downstream.task import Subject
from trainables.engines.plain import Diverged
from trainables.interfaces import ExampleScores, are_finite
from trainables.keys import scoring_key, versioned
from trainables.modeling.adapters import AdaptedSource, is_adapter, locate_adapted
from trainables.modeling.checks import check_models, checked_sample
from trainables.modeling.devices import chosen_device, uses_bf16
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.predictor import ModelPredictor
from trainables.modeling.shelf import Shelf
from trainables.modeling.sources import locate
from trainables.plugins import open_benchmark
from trainables.store.hashing import digest
from trainables.store.records import Source


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    examples: list[ExampleScores]
    references: dict[str, list[ExampleScores]] = field(default_factory=dict)
    """The per-example scores of the model that it was measured against, by role."""
    epochs: list[dict[str, float]] = field(default_factory=list)


class Evaluation:
    """Checks its settings when built. `model.original` is the model to score."""

    def __init__(self, settings: TrialSettings, original: str | None = None) -> None:
        self._settings, model = settings, settings.model
        self._benchmark = benchmark = open_benchmark(settings.benchmark)
        if benchmark.needs_original and model.retrain:
            raise BadInput(f"{settings.benchmark.name} takes --original, not model.retrain")
        self._data = {name: digest(part) for name, part in benchmark.test_data().items()}
        names = {"original": model.original, "retrain": model.retrain}
        self._models = {role: _located(name, original) for role, name in names.items() if name}
        if original and benchmark.needs_original:
            self._models["before"] = _located(original)
        elif original:
            _check_is_base(original, self._models["original"])
        check_models(tuple(self._models.values()), model.template, benchmark, training=False)
        scoring = scoring_key(settings.benchmark, self._data, model.template, _bf16(settings))
        self.key = digest(scoring, [source.digest for source in self._models.values()])
        """A hash of all that decides the scores."""
        self.reduced = benchmark.reductions()

    def description(self) -> dict[str, Any]:
        return _description(self._settings, self._models) | {"data": self._data}

    def run(self) -> Scores:
        others = {role: self._examples(source) for role, source in self._models.items()}
        own = others.pop("original")
        return Scores(
            self._benchmark.aggregate(own, next(iter(others.values()), None)), own, others
        )

    def _examples(self, source: Source) -> list[ExampleScores]:
        predictor, benchmark = ModelPredictor(_loaded(source, self._settings)), self._benchmark
        episodes = range(benchmark.episode_count)
        examples = [row for episode in episodes for row in benchmark.score(predictor, episode)]
        if not are_finite(examples):
            raise _diverged(source)
        return examples


class TaskEvaluation:
    """The same for the one downstream task that its settings name."""

    def __init__(self, settings: CellSettings, original: str | None = None) -> None:
        assert settings.model.original
        self._settings, self._source = settings, _located(settings.model.original, original)
        if original:
            _check_is_base(original, self._source)
        if isinstance(self._source, AdaptedSource):  # As a sweep's tasks get it.
            self._source = self._source.model_copy(update={"merged": True})
        benchmark, [(name, own)] = open_benchmark(settings.benchmark), settings.tasks.items()
        scoring = versioned(digest(settings.model.template, _bf16(settings)))
        self._task = open_task(own, settings, benchmark)
        checked_sample(self._source, settings.model.template, benchmark, self._task.rows())
        record = task_records(settings.tasks, settings, benchmark, self._source, scoring)[name]
        self.key, self.reduced = digest(record.key, self._source.digest), record.reduced

    def description(self) -> dict[str, Any]:
        tasks = {"downstream": self._settings.downstream.model_dump(mode="json")}
        return _description(self._settings, {"original": self._source}) | tasks

    def run(self) -> Scores:
        load, scores = partial(_loaded, self._source, self._settings), Scores({}, [])
        torch.manual_seed(0)
        try:
            findings = list(self._task.findings(Subject(load, load), 0))
        except Diverged as error:
            raise BadInput(f"training diverged: {error}; lower the task's lr") from None
        for finding in findings:
            if not are_finite([finding.metrics, finding.examples]):
                raise _diverged(self._source)
            when = {} if finding.epoch is None else {"epoch": finding.epoch}
            scores.metrics.update(finding.metrics)
            scores.examples.extend(row | when for row in finding.examples)
            scores.epochs.extend([when | finding.metrics] if when else [])
        return scores


def _located(name: str, original: str | None = None) -> Source:
    return locate_adapted(name, original) if is_adapter(name) else locate(name)


def _check_is_base(original: str, source: Source) -> None:
    """Where no score is measured against Original, it can only be there to carry an adapter."""
    if not isinstance(source, AdaptedSource) or source.base.name != original:
        raise BadInput(
            f"--original: {original} is not the model that {source.name} was trained on, and no "
            "score here is measured against it; leave it out"
        )


def _device(settings: TrialSettings) -> str:
    return chosen_device(settings.train.device, torch.cuda.is_available())


def _bf16(settings: TrialSettings) -> bool:
    return uses_bf16(settings.train.precision, _device(settings))


def _loaded(source: Source, settings: TrialSettings) -> LanguageModel:
    shelf = Shelf(torch.device(_device(settings)))
    return shelf.take(source, settings.model.template, _bf16(settings), False)


def _description(settings: TrialSettings, models: dict[str, Source]) -> dict[str, Any]:
    return {
        "models": {role: each.model_dump(exclude={"built_by"}) for role, each in models.items()},
        "benchmark": settings.benchmark.model_dump(mode="json"),
    }


def _diverged(source: Source) -> BadInput:
    return BadInput(f"{source.name} gives scores that are not finite; its weights have diverged")
