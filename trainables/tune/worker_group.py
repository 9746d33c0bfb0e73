"""The ranks of one trial, as one object."""

import tempfile
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainables.store.records import Step
from trainables.tune.rank import Rank
from trainables.tune.spare_rank import adopt_spare_rank


@dataclass(frozen=True)
class TrialResources:
    """What one trial takes from the cluster."""

    workers: int
    cpus: int
    gpus: float
    """`cpus` and `gpus` are per worker."""
    ray_train_node: str | None = None
    """The address of a node from which Ray Train is to start the ranks."""
    memory_tag: int = 0
    """Bytes of memory that each such rank also asks for, which identifies its placement group."""
    task: bool = False
    """Whether its one worker is a Ray task, and not a rank."""
    spare_rank: str | None = None
    """The name of a rank that has been started for it already."""

    @property
    def bundles(self) -> list[dict[str, float]]:
        """The placement group's bundles. The first is for the trainable itself."""
        if self.ray_train_node:
            return [{f"node:{self.ray_train_node}": 0.001}]
        return [{}, *[self.bundle] * self.workers]

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}


class WorkerGroup:
    """Starts a trial's `Rank` actors in `group` or the current one, and calls them together."""

    rank_class: type[Rank] = Rank

    def __init__(self, resources: TrialResources, group: PlacementGroup | None = None) -> None:
        group = group or ray.util.get_current_placement_group()
        placement = PlacementGroupSchedulingStrategy(group)
        actor = ray.remote(num_cpus=resources.cpus, num_gpus=resources.gpus)(self.rank_class)
        spare = resources.spare_rank and adopt_spare_rank(resources.spare_rank)
        self._ranks = (
            [spare]
            if spare
            else [
                actor.options(scheduling_strategy=placement).remote(
                    rank, resources.workers, resources.cpus, resources.gpus > 0
                )
                for rank in range(resources.workers)
            ]
        )
        self._scratch = tempfile.TemporaryDirectory()
        address = self._ranks[0].rendezvous.remote(f"{self._scratch.name}/store")
        self._call("join", ray.get(address))

    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        self._call("begin", url, trial_id, attempt)

    def step(self) -> Step:
        return self._call("step")

    def _call(self, method: str, *arguments: Any) -> Any:
        """Call every rank, and return the first's result.

        One rank's error is raised at once: its peers would wait for it in a collective for ever.
        """
        calls = waiting = [getattr(rank, method).remote(*arguments) for rank in self._ranks]
        while waiting:
            finished, waiting = ray.wait(waiting)
            ray.get(finished)
        return ray.get(calls[0])

    def close(self) -> None:
        for rank in self._ranks:
            ray.kill(rank)
        self._scratch.cleanup()
