"""Whether forgetting survives fine-tuning on part of the forget set."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.model import Model
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.relearning import RelearningSettings
from search_spaces.schema.train import Train
from trainables.benchmarks.shared.row_scores import memorization
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.interfaces import Episode, Example
from trainables.method import Context
from trainables.methods.losses.finetune import Finetune
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import split_documents
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask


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
        """A resumed attempt trains the earlier epochs again, since no weights are stored."""
        model, trial, settings = target.load(), self._training_settings(), self.settings
        engine = partial(build_engine, model, trial, settings.lr, World())
        method = Finetune(Context(model, trial.train, settings.lr, settings.seed, World(), engine))
        with prepare_for_training(model.module, trial.train, settings.seed), closing(method):
            rows = (self._forget[i] for i in self._parts["relearned"])
            method.begin(Episode(learn=split_documents(rows, model.chat, model.window)))
            for epoch in range(settings.epochs + 1):
                if epoch:
                    method.advance()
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

    def _training_settings(self) -> TrialSettings:
        """Only the hardware is the trial's, so that every model meets the same attack."""
        train = Train(
            **self.context.hardware.model_dump(),
            **self.settings.model_dump(include={"epochs", "batch_size", "weight_decay"}),
            warmup_epochs=0,
            schedule="constant",
        )
        # An engine reads only `optimizer` and `train`.
        return TrialSettings(model=Model(base="unused"), train=train)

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
