"""The Tune trainable: one attempt at a trial, on a group of ranks that it keeps for the next."""

from typing import Any

from ray import tune
from ray.exceptions import RayError, RayTaskError

from trainables.store.records import Outcome, Step
from trainables.tune.worker_group import Shape, WorkerGroup


class SweepTrainable(tune.Trainable):
    """Its config is `folder`, `trial`, `attempt` and `shape`; the rest is in the run folder.

    Each result holds a `Step` or an `Outcome`, under `report`.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        shape = config["shape"]
        return tune.PlacementGroupFactory([{}, *[shape.bundle] * shape.workers])

    def setup(self, config: dict[str, Any]) -> None:
        self._group: WorkerGroup | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Step | Outcome]:
        try:
            return {"report": self._step(self.config["shape"])}
        except RayError as error:
            self.cleanup()
            cause = error.cause if isinstance(error, RayTaskError) else error
            reason = f"{type(cause).__name__}: {cause}".partition("\n")[0]
            return {"report": Outcome(state="failed", reason=reason, traceback=str(error))}

    def cleanup(self) -> None:
        if self._group:
            self._group.close()
        self._group = None

    def _step(self, shape: Shape) -> Step | Outcome:
        self._group = self._group or WorkerGroup(shape)
        if self.iteration == 0:
            self._group.call("begin", *(self.config[key] for key in ("folder", "trial", "attempt")))
        return self._group.call("step")
