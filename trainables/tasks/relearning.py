"""Whether forgetting survives fine-tuning on part of the forget set."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.relearning import RelearningSettings
from trainables.benchmarks.shared.row_scores import memorization
from trainables.interfaces import Example
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask
from trainables.tasks.finetuning import finetuning_epochs


class Relearning(BuiltInTask[RelearningSettings]):
    """Fine-tunes the model on a share of the forget rows, and scores all of them after each epoch.

    Any model can learn the rows that it trains on. If it also recovers the unseen rows better than
    Retrain does, unlearning had hidden them and not removed them.
    """

    settings_class = RelearningSettings
    unit = "point"

    def count_units(self) -> int:
        return self.settings.epochs + 1

    def test_data(self) -> Any:
        return self._forget

    def test_examples(self) -> Sequence[Example]:
        return self._forget

    def check(self, source: ModelSource) -> None:
        if not all(self._parts.values()):
            raise BadInput(
                f"a share of {self.settings.share:g} of this benchmark's {len(self._forget)} "
                "forget rows must leave some to relearn and some unseen; lower it, or switch "
                "relearning off"
            )

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model, settings = target.load(), self.settings
        rows = [self._forget[i] for i in self._parts["relearned"]]
        hardware, seed = self.context.hardware, settings.seed
        for epoch in finetuning_epochs(model, rows, settings, settings.lr, hardware, seed):
            if epoch >= done:
                yield self._score(model, epoch)

    def _score(self, model: LanguageModel, epoch: int) -> TaskResult:
        with scoring_weights(model):
            answers = ModelPredictor(model).score(self._forget)
        metrics, examples = {}, []
        for part, rows in self._parts.items():
            scores: list[dict[str, Any]] = [
                {"split": part, "row": i} | memorization(answers[i]) for i in rows
            ]
            metrics[f"es_{part}"] = fmean(row["extraction_strength"] for row in scores)
            metrics[f"rows_{part}"] = float(len(rows))
            examples += scores
        return TaskResult(metrics, examples, epoch)

    @cached_property
    def _forget(self) -> list[Example]:
        """Without repeats, since a copy of a relearned row is not unseen."""
        episodes = self.benchmark.episodes()
        return list(dict.fromkeys(row for episode in episodes for row in episode.forget))

    @cached_property
    def _parts(self) -> dict[str, list[int]]:
        order = np.random.default_rng(self.settings.seed).permutation(len(self._forget)).tolist()
        count = math.ceil(round(self.settings.share * len(order), 9))  # 0.07 * 100 is over 7.
        return {"relearned": sorted(order[:count]), "unseen": sorted(order[count:])}
