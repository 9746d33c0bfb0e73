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
from trainables.interfaces import Benchmark, ExampleScores, all_finite
from trainables.modeling.checks.models import check_alike, check_model, check_models
from trainables.modeling.devices import select_device
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.adapters import AdapterSource, is_adapter, locate_adapter
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.model_cache import ModelCache
from trainables.runtime.keys import scoring_key, versioned_key
from trainables.store.hashing import digest
from trainables.store.records import ModelSource, Role
from trainables.task import Attack, TargetModel, Task, TaskResult
from trainables.tasks.factory import task_records
from trainables.tasks.results import task_results
from trainables.tasks.scores import score_model


@dataclass(frozen=True)
class AttackResults:
    """The results of a task with attacks, on the model, on Original and on Retrain."""

    task: str
    attacks: tuple[Attack, ...]
    by_model: tuple[list[TaskResult], ...]


@dataclass(frozen=True)
class Scores:
    """One model's scores from `sweep evaluate`."""

    metrics: dict[str, float]
    examples: list[ExampleScores]
    references: dict[str, list[ExampleScores]] = field(default_factory=dict)
    """The per-example scores of the model that it was measured against, by role."""
    epochs: list[dict[str, float]] = field(default_factory=list)
    attacks: list[AttackResults] = field(default_factory=list)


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
    """As `Evaluation`, for the downstream task, or the group of tasks, that is called `name`."""

    def __init__(self, settings: CellSettings, name: str, original: str | None = None) -> None:
        model = settings.model
        assert model.original
        self._settings, self._source = settings, _merged(_locate(model.original, original))
        self._is_group = name not in settings.tasks
        named: dict[Role, str | None] = {"original": original, "retrain": model.retrain}
        self._references = {role: _merged(_locate(at)) for role, at in named.items() if at}
        benchmark = open_benchmark(settings.benchmark)
        self._bf16 = _bf16(settings, self._source)
        scoring = versioned_key(digest(model.template, self._bf16))
        digests = {role: source.digest for role, source in self._references.items()}
        # The benchmark's rows are not hashed, since a task that ignores them must not fetch them.
        inputs = digest(settings.benchmark, digests.get("original"))
        self._left_out: dict[str, str] = {}
        self._tasks: dict[str, Task] = {}
        self._records = records = task_records(
            settings.tasks,
            settings,
            benchmark,
            self._source,
            scoring,
            inputs,
            None,
            digests,
            self._left_out,
            self._tasks,
        )
        if not records:
            reasons = "; ".join(f"{task}: {why}" for task, why in self._left_out.items())
            raise BadInput(f"there is nothing to run ({reasons})")
        # Recovery needs the same attack on all three models.
        self._attacked = [key for key in records if records[key].attacks and len(digests) > 1]
        self._check_models(name, benchmark)
        models = [self._source.digest, *(digests.values() if self._attacked else ())]
        self.key = digest(*(record.key for record in records.values()), *models)
        self.reduced = tuple(
            f"{key}: {note}" if self._is_group else note
            for key, record in records.items()
            for note in record.reduced
        )

    def description(self) -> dict[str, Any]:
        tasks = {"downstream": self._settings.downstream.model_dump(mode="json")}
        loaded = {"before" if r == "original" else r: self._references[r] for r in self._loaded}
        models = _description(self._settings, {"original": self._source, **loaded})
        return models | tasks | ({"left_out": self._left_out} if self._left_out else {})

    def run(self) -> Scores:
        """A group's metrics are named `TASK/METRIC`. Of several epochs, they are the last one's."""
        if not self._is_group:
            return self._run(*self._tasks)
        scores = Scores({}, [])
        for name in self._tasks:
            own = self._run(name)
            scores.metrics.update({f"{name}/{key}": value for key, value in own.metrics.items()})
            scores.examples.extend({"task": name} | row for row in own.examples)
            scores.attacks.extend(own.attacks)
            for role, rows in own.references.items():
                scores.references.setdefault(role, []).extend({"task": name} | row for row in rows)
            for point in own.epochs:
                epoch = {f"{name}/{key}": value for key, value in point.items() if key != "epoch"}
                scores.epochs.append({"epoch": point["epoch"]} | epoch)
        return scores

    def _run(self, name: str) -> Scores:
        results = self._results(name, self._source)
        scores = Scores({}, _examples(results))
        for result in results:
            scores.metrics.update(result.metrics)
            scores.epochs.extend([when | result.metrics] if (when := _epoch(result)) else [])
        if name in self._attacked:
            ends = {role: self._results(name, model) for role, model in self._references.items()}
            scores.references.update({role: _examples(each) for role, each in ends.items()})
            by_model = results, ends["original"], ends["retrain"]
            scores.attacks.append(AttackResults(name, self._records[name].attacks, by_model))
        return scores

    def _results(self, name: str, source: ModelSource) -> list[TaskResult]:
        load = partial(_load_model, settings=self._settings, bf16=self._bf16)
        loads = {r: partial(load, self._references[r]) for r in self._records[name].references}
        own = partial(load, source)
        start = self._load_original if source is self._source else own
        try:
            results = list(
                task_results(self._tasks[name], TargetModel(own, start, references=loads))
            )
        except Diverged as error:
            raise BadInput(f"training diverged: {error}; lower the task's lr") from None
        if not all(all_finite([result.metrics, result.examples]) for result in results):
            raise _diverged_error(source)
        return results

    @property
    def _loaded(self) -> list[Role]:
        roles = {role for record in self._records.values() for role in record.references}
        return sorted(self._references if self._attacked else roles)

    def _check_models(self, name: str, benchmark: Benchmark) -> None:
        """Each model that was named must be used, and must read the rows as the others do."""
        original, settings = self._references.get("original"), self._settings
        has_attacks = any(record.attacks for record in self._records.values())
        alone = " alone; recovery needs both --original and model.retrain" * has_attacks
        if "retrain" in self._references and "retrain" not in self._loaded:
            raise BadInput(f"model.retrain has no effect on {name}{alone}")
        is_plugin = isinstance(settings.tasks.get(name), PlugIn)  # It may call `load_original`.
        if original and "original" not in self._loaded and not is_plugin:
            if not isinstance(self._source, AdapterSource):
                raise BadInput(f"--original has no effect on {name}{alone}")
            _check_is_base(original.name, self._source)
        rows = [*dict.fromkeys(r for task in self._tasks.values() for r in task.test_examples())]
        sources = (self._source, *(self._references[role] for role in self._loaded))
        check_alike(
            {s.name: check_model(s, settings.model.template, benchmark, rows) for s in sources}
        )

    def _load_original(self) -> LanguageModel:
        if not (original := self._references.get("original")):
            raise BadInput("the task compares the model with Original; add --original MODEL")
        return _load_model(original, self._settings, self._bf16)


def _epoch(result: TaskResult) -> dict[str, float]:
    return {} if result.epoch is None else {"epoch": result.epoch}


def _examples(results: list[TaskResult]) -> list[ExampleScores]:
    return [row | _epoch(result) for result in results for row in result.examples]


def _locate(name: str, original: str | None = None) -> ModelSource:
    return locate_adapter(name, original) if is_adapter(name) else locate_model(name)


def _merged(source: ModelSource) -> ModelSource:
    """As a sweep's tasks get an adapter."""
    is_adapter = isinstance(source, AdapterSource)
    return source.model_copy(update={"merged": True}) if is_adapter else source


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
