"""The base of methods that keep one engine for an episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainables.engines.base import Engine
from trainables.interfaces import Episode, Example
from trainables.method import Advance, Method, State
from trainables.training.schedule import learning_rates


class EngineMethod(Method):
    """A method that trains with the trial's optimizer, by default on the episode's `learn` rows.

    A subclass's `begin` calls `_start_schedule`, `_load_weights` and `_start_engine`. Its
    `advance` counts `_step` up and returns `_epoch_result`, and its `state` is `_engine_state`.
    """

    needs_lr = True
    _engine: Engine

    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {"learn": episode.learn}

    def close(self) -> None:
        self._release_engine()

    def _start_schedule(self, steps_per_epoch: int, state: State | None) -> None:
        self._steps_per_epoch = steps_per_epoch
        self._rates = learning_rates(self.context.lr, steps_per_epoch, self.context.train)
        self._step: int = state.rank_state["step"] if state else 0

    def _load_weights(self, state: State | None) -> None:
        if state:
            self.context.model.module.load_state_dict(state.weights, strict=False)
            self.context.model.digest = None

    def _start_engine(self, state: State | None) -> None:
        """Call it once the weights are loaded, since an engine may shard or copy them."""
        self._engine = self.context.build_engine()
        if state:
            self._engine.load_state_dict(state.rank_state["optimizer"])

    def _release_engine(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()
            del self._engine

    def _engine_state(self, **progress: Any) -> State:
        return State(self._engine.weights(), progress | {"optimizer": self._engine.state_dict()})

    def _epoch_result(self, logged: Sequence[dict[str, float]]) -> Advance:
        """The means of what an epoch's steps logged, and how far along the schedule is."""
        means = {key: float(np.mean([step[key] for step in logged])) for key in logged[0]}
        return Advance(means, sum(self._rates[: self._step]), sum(self._rates))
