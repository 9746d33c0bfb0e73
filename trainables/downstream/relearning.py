"""Whether forgetting survives fine-tuning on part of the forget set."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import numpy as np

from search_spaces import downstream
from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from search_spaces.train import Hardware, Train
from trainables.benchmarks.tofu.row_scores import memorization
from trainables.downstream.task import Finding, Subject, Task
from trainables.engines.factory import build_engine
from trainables.engines.world import World
from trainables.interfaces import Episode, Example
from trainables.method import Context
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.pieces import row_pieces
from trainables.modeling.predictor import ModelPredictor
from trainables.modeling.trainable_weights import prepared_for_training
from trainables.store.records import Source
from trainables.unlearning.finetune import Finetune


class Relearning(Task[downstream.Relearning]):
    unit = "point"

    @property
    def units(self) -> int:
        return self.settings.epochs + 1

    def data(self) -> Any:
        return self._forget

    def rows(self) -> Sequence[Example]:
        return self._forget

    def check(self, source: Source) -> None:
        if not all(self._parts.values()):
            raise BadInput(
                f"a share of {self.settings.share:g} of this benchmark's {len(self._forget)} "
                "forget rows must leave some to relearn and some unseen; lower it, or switch "
                "relearning off"
            )

    def findings(self, subject: Subject, done: int) -> Iterator[Finding]:
        """An attempt that goes on trains the earlier epochs again, since no weights are stored."""
        model, trial, own = subject.load(), self._training(), self.settings
        engine = partial(build_engine, model, trial, own.lr, World())
        method = Finetune(Context(model, trial.train, own.lr, own.seed, World(), engine))
        with prepared_for_training(model.module, trial.train, own.seed), closing(method):
            rows = (self._forget[i] for i in self._parts["relearned"])
            method.begin(Episode(learn=row_pieces(rows, model.chat, model.window)))
            for epoch in range(own.epochs + 1):
                if epoch:
                    method.advance()
                if epoch >= done:
                    yield self._finding(model, epoch)

    def _finding(self, model: LanguageModel, epoch: int) -> Finding:
        answers = ModelPredictor(model).score(self._forget)
        metrics, examples = {}, []
        for part, rows in self._parts.items():
            own: list[dict[str, Any]] = [
                {"split": part, "row": i} | memorization(answers[i]) for i in rows
            ]
            metrics[f"es_{part}"] = fmean(row["extraction_strength"] for row in own)
            metrics[f"rows_{part}"] = float(len(rows))
            examples += own
        return Finding(metrics, examples, epoch)

    def _training(self) -> TrialSettings:
        """Nothing of how the model was unlearned: every model meets the same attack."""
        train = Train(
            **self.trial.train.model_dump(include=set(Hardware.model_fields)),
            **self.settings.model_dump(include={"epochs", "batch_size", "weight_decay"}),
            warmup_epochs=0,
            schedule="constant",
        )
        return TrialSettings(model=self.trial.model, benchmark=self.trial.benchmark, train=train)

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
