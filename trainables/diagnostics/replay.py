"""Training a winner again from Original, so that the trials of the search measure nothing."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import torch

from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.diagnostics.rows import only_episode
from trainables.downstream.task import OwnSettings, Subject, Task
from trainables.engines.factory import build_engine
from trainables.engines.plain import Diverged, Engine
from trainables.engines.world import World
from trainables.interfaces import Episode
from trainables.method import Context, Method
from trainables.method_factory import build_method, method_class
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.pieces import in_pieces
from trainables.modeling.trainable_weights import prepared_for_training
from trainables.store.records import Source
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
    def __init__(self, model: LanguageModel, trial: TrialSettings, lr: float, seed: int) -> None:
        self.model, self._trial, self._steps = model, trial, 0
        self.context = Context(model, trial.train, lr, seed, World(), self._engine)
        self.method: Method = build_method(trial.method, self.context)

    def points(self) -> Iterator[Point]:
        """The model is at each point while it is being read. They end early if it diverges."""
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
        engine.optimizer.register_step_post_hook(self._count)
        return engine

    def _count(self, *_: object) -> None:
        self._steps += 1


class ReplayingTask(Task[OwnSettings]):
    unit = "point"

    @property
    def epochs(self) -> int:
        return self.trial.train.epochs

    @property
    def every(self) -> int:
        return 1

    @property
    def units(self) -> int:
        return len(self.measured)

    def check(self, source: Source) -> None:
        only_episode(self.benchmark)
        if not issubclass(method_class(self.trial.method), Descent):
            raise BadInput(
                f"this diagnostic follows a loss over epochs, which {self.trial.method.name} "
                "does not descend; switch it off for that method with `per_cell`"
            )

    def episode(self, model: LanguageModel) -> Episode:
        return in_pieces(only_episode(self.benchmark), model.chat, model.window)

    @contextmanager
    def replay(self, subject: Subject) -> Iterator[Replay]:
        """In the order of a trial's own start, which the adapter's first values depend on."""
        train = self.trial.train.model_copy(update={"epochs": self.epochs})
        trial, model = self.trial.model_copy(update={"train": train}), subject.load_original()
        torch.manual_seed(subject.seed)
        with prepared_for_training(model.module, train, subject.seed):
            replay = Replay(model, trial, subject.lr, subject.seed)
            with closing(replay.method):
                replay.method.begin(self.episode(model))
                yield replay

    def due(self, replay: Replay, done: int) -> Iterator[Point]:
        return (point for point in replay.points() if point.epoch in self.measured[done:])

    @property
    def measured(self) -> list[int]:
        """The epochs that have a finding."""
        return [*range(0, self.epochs, self.every), self.epochs]
