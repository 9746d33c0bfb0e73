"""Training a winner again from Original, so that the trials of the search measure nothing."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import torch

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.train import Train
from trainables.distributed import World
from trainables.engines.base import Engine
from trainables.engines.factory import build_engine
from trainables.errors import Diverged
from trainables.interfaces import Episode
from trainables.method import Context, Method
from trainables.methods.factory import build_method, method_class
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import split_episode
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.store.records import ModelSource
from trainables.task import TargetModel
from trainables.tasks.built_in import BuiltInTask, SettingsT
from trainables.tasks.diagnostics.rows import only_episode
from trainables.unlearning.descent import Descent


@dataclass(frozen=True)
class Point:
    """The end of an epoch. Epoch 0 is Original."""

    epoch: int
    steps: int
    seconds: float
    """Spent on training alone."""
    logged: dict[str, float]


class Replay:
    """One run of a winner's method, with its learning rate and seed, an epoch at a time."""

    def __init__(self, model: LanguageModel, trial: TrialSettings, lr: float, seed: int) -> None:
        self.model, self._trial, self._steps = model, trial, 0
        self.context = Context(
            model, trial.train, lr, seed, World(), self._engine, optimizer=trial.optimizer
        )
        self.method: Method = build_method(trial.method, self.context)

    def points(self) -> Iterator[Point]:
        """Train, pausing at the end of each epoch. Ends early if training diverges or stops."""
        seconds = 0.0
        yield Point(0, 0, seconds, {})
        for epoch in range(1, self._trial.train.epochs + 1):
            started = time.monotonic()
            try:
                advance = self.method.advance()
            except Diverged:
                return
            seconds += time.monotonic() - started
            yield Point(epoch, self._steps, seconds, advance.logged)
            if advance.stop_reason:
                return

    def _engine(self) -> Engine:
        engine = build_engine(self.model, self._trial, self.context.lr, World())
        engine.optimizer.register_step_post_hook(self._count_step)
        return engine

    def _count_step(self, *_: object) -> None:
        self._steps += 1


class ReplayingTask(BuiltInTask[SettingsT]):
    """A diagnostic that trains the winner again, and gives a result every `every` epochs."""

    unit = "point"

    @property
    def trial(self) -> TrialSettings:
        return self.context.settings

    @property
    def epochs(self) -> int:
        return self.trial.train.epochs

    @property
    def longer_train(self) -> Train:
        return self.trial.train.model_copy(update={"epochs": self.epochs})

    @property
    def every(self) -> int:
        return 1

    def count_units(self) -> int:
        return len(self.measured_epochs)

    def check(self, source: ModelSource) -> None:
        only_episode(self.benchmark)
        if not issubclass(method_class(self.trial.method), Descent):
            raise BadInput(
                f"this diagnostic follows a loss over epochs, which {self.trial.method.name} "
                "does not descend; switch it off for that method with `per_cell`"
            )

    def episode(self, model: LanguageModel) -> Episode:
        return split_episode(self.benchmark.episodes()[0], model.chat, model.window)

    @contextmanager
    def replay(self, target: TargetModel) -> Iterator[Replay]:
        """Set up in the same order as a trial, since an adapter's first values depend on it."""
        train = self.longer_train
        trial, model = self.trial.model_copy(update={"train": train}), target.load_original()
        # A task gets an adapter's model in float32, as it is scored.
        model.bf16 = model.bf16 or train.uses_bf16(model.device.type == "cuda")
        torch.manual_seed(target.seed)
        with prepare_for_training(model.module, train, target.seed):
            replay = Replay(model, trial, target.lr, target.seed)
            with closing(replay.method):
                replay.method.begin(self.episode(model))
                yield replay

    def points_to_measure(self, replay: Replay, done: int) -> Iterator[Point]:
        return (point for point in replay.points() if point.epoch in self.measured_epochs[done:])

    @property
    def measured_epochs(self) -> list[int]:
        """The epochs that have a result."""
        return [*range(0, self.epochs, self.every), self.epochs]
