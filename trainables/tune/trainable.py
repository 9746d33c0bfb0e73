"""The Tune trainable: one attempt at a trial, on a group of ranks that it keeps for the next."""

from functools import cache
from typing import Any

from ray import tune
from ray.exceptions import RayError, RayTaskError

from trainables.runtime.failures import error_outcome
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, Step
from trainables.tune.task_group import TaskGroup
from trainables.tune.worker_group import TrialResources, WorkerGroup


class SweepTrainable(tune.Trainable):
    """Its config is `folder`, `trial`, `attempt` and `resources`; the rest is in the run folder.

    Each result holds a `Step` or an `Outcome`, under `report`. Asked for another after a failure,
    it raises, so that Tune gives up a placement which may have lost a node instead of reusing it.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["resources"].bundles)

    def setup(self, config: dict[str, Any]) -> None:
        self._group: Any = None
        self._task: TaskGroup | None = None
        self._failed = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Step | Outcome]:
        if self._failed:
            raise RuntimeError("this attempt has failed")
        try:
            return {"report": self._step(self.config["resources"])}
        except Exception as error:
            raised = error.cause if isinstance(error, RayTaskError) else error
            outcome = error_outcome(raised, "death" if isinstance(raised, RayError) else "error")
        self._failed = outcome.state == "failed"
        if self._failed:
            self.cleanup()
        return {"report": outcome}

    def cleanup(self) -> None:
        for group in filter(None, (self._group, self._task)):
            group.close()
        self._group = self._task = None

    def _step(self, resources: TrialResources) -> Step | Outcome:
        attempt = [self.config[key] for key in ("folder", "trial", "attempt")]
        # It may have been cancelled, or the budget spent, while it waited for resources.
        if self.iteration == 0 and (pause := _requested_pause(*attempt)):
            return pause
        if not resources.task:
            self._group = self._group or _start_group(resources)
            if self.iteration == 0:
                self._group.begin(*attempt)
            return self._group.step()
        if self.iteration == 0:
            if resources.gpus:
                self.cleanup()  # An idle rank keeps a model on the GPU.
            self._task = TaskGroup(resources, *attempt)
        assert self._task
        return self._task.step()


_open_folder = cache(RunFolder)


def _requested_pause(url: str, trial_id: str, attempt: int) -> Outcome | None:
    return _open_folder(url).trial(trial_id).requested_pause(attempt)


def _start_group(resources: TrialResources) -> Any:
    if not resources.ray_train_node:
        return WorkerGroup(resources)
    from trainables.tune.train_group import TrainGroup  # Ray Train takes seconds to import.

    return TrainGroup(resources)
