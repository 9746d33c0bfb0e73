"""What a trial's record asks of its ranks. No torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.train import Hardware, Train
from trainables.interfaces import Benchmark, Episode
from trainables.store.records import CellRecord, ModelSource, Trial


@dataclass(frozen=True)
class TrialConfig:
    """The settings that one attempt runs with, and the model that it starts from."""

    settings: TrialSettings
    start: ModelSource


def trial_config(cell: CellRecord, trial: Trial, halvings: int) -> TrialConfig:
    """Apply a trial's stage, its draw from the search space, and the attempt's `halvings`."""
    settings = cell.trial_settings(trial.sampled)
    start = cell.references[trial.role or "original"].model
    if trial.stage == "finetune":
        assert cell.base
        settings, start = finetune_settings(settings), cell.base
    settings = settings.model_copy(update={"train": with_less_memory(settings.train, halvings)})
    return TrialConfig(settings, start)


def with_less_memory(train: Train, halvings: int) -> Train:
    """The same global batch in smaller parts, and with checkpointing once those are single rows."""
    if not halvings:
        return train
    smaller = {
        "micro_batch_size": math.ceil(train.micro_rows / 2**halvings),
        "gradient_checkpointing": train.gradient_checkpointing
        or train.micro_rows <= 2 ** (halvings - 1),
    }
    return train.model_copy(update=smaller)


def finetune_settings(settings: TrialSettings) -> TrialSettings:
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


def trial_episodes(benchmark: Benchmark, trial: Trial) -> Sequence[Episode]:
    """What the trial trains on: a reference model's rows, or the benchmark's episodes."""
    if trial.stage == "finetune":
        assert trial.role
        return [Episode(learn=benchmark.reference_rows(trial.role))]
    return benchmark.episodes()
