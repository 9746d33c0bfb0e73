"""Scoring one model outside a sweep."""

from dataclasses import dataclass

import torch

from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.interfaces import ExampleScores, are_finite
from trainables.modeling.checks import check_models
from trainables.modeling.devices import chosen_device, uses_bf16
from trainables.modeling.predictor import ModelPredictor
from trainables.modeling.shelf import Shelf
from trainables.modeling.sources import locate
from trainables.plugins import open_benchmark
from trainables.preflight import scoring_key
from trainables.store.hashing import digest
from trainables.store.records import Role, Source


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    examples: list[ExampleScores]
    retrain_examples: list[ExampleScores] | None


class Evaluation:
    """Checks its settings when built. `model.original` is the model to score."""

    def __init__(self, settings: TrialSettings) -> None:
        self._settings, model = settings, settings.model
        self.benchmark = open_benchmark(settings.benchmark)
        self.data = {name: digest(part) for name, part in self.benchmark.test_data().items()}
        names: dict[Role, str | None] = {"original": model.original, "retrain": model.retrain}
        self.models = {role: locate(name) for role, name in names.items() if name}
        check_models(tuple(self.models.values()), model.template, self.benchmark, training=False)
        self._device = chosen_device(settings.train.device, torch.cuda.is_available())
        self._bf16 = uses_bf16(settings.train.precision, self._device)
        scoring = scoring_key(settings.benchmark, self.data, model.template, self._bf16)
        self.key = digest(scoring, [source.digest for source in self.models.values()])
        """A hash of all that decides the scores."""

    def run(self) -> Scores:
        scores = {role: self._examples(source) for role, source in self.models.items()}
        own, retrain = scores["original"], scores.get("retrain")
        return Scores(self.benchmark.aggregate(own, retrain), own, retrain)

    def _examples(self, source: Source) -> list[ExampleScores]:
        shelf = Shelf(torch.device(self._device))
        predictor = ModelPredictor(
            shelf.take(source, self._settings.model.template, self._bf16, False)
        )
        episodes = range(self.benchmark.episode_count)
        examples = [row for episode in episodes for row in self.benchmark.score(predictor, episode)]
        if not are_finite(examples):
            raise BadInput(
                f"{source.name} gives scores that are not finite; its weights have diverged"
            )
        return examples
