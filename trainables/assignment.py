"""What a trial's record asks of its ranks. No torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.sweep import TrialSettings
from search_spaces.train import Hardware, Train
from trainables.interfaces import Benchmark, Episode
from trainables.store.records import CellRecord, Source, Trial


@dataclass(frozen=True)
class Assignment:
    settings: TrialSettings
    start: Source
    reference_scores: str | None
    """The trial that holds the scores which its own are measured against."""


def assignment(cell: CellRecord, trial: Trial, halvings: int) -> Assignment:
    settings = cell.trial_settings(trial.sampled)
    start = cell.references[trial.role or "original"].model
    against = cell.references.get(cell.against)
    if trial.stage == "finetune":
        assert cell.base
        settings, start, against = reference_training(settings), cell.base, None
    settings = settings.model_copy(update={"train": halved(settings.train, halvings)})
    return Assignment(settings, start, against.scored_by if against else None)


def halved(train: Train, times: int) -> Train:
    """The same global batch, in smaller parts."""
    smaller = {"micro_batch_size": math.ceil(train.micro_rows / 2**times)}
    return train.model_copy(update=smaller) if times else train


def reference_training(settings: TrialSettings) -> TrialSettings:
    """The settings that build Original or Retrain, on the same hardware."""
    hardware = settings.train.model_dump(include=set(Hardware.model_fields))
    train = Train(**hardware, **settings.model.finetune.model_dump(exclude={"lr"}))
    return TrialSettings.model_validate(
        {
            "model": settings.model,
            "benchmark": settings.benchmark,
            "method": "finetune",
            "train": train,
        }
    )


def episodes(benchmark: Benchmark, trial: Trial) -> Sequence[Episode]:
    if trial.stage == "finetune":
        assert trial.role
        return [Episode(learn=benchmark.reference_rows(trial.role))]
    return benchmark.episodes()
