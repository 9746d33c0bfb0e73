"""The ranks of one trial, as one object."""

import tempfile
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainables.tune.rank import Rank, Rendezvous


@dataclass(frozen=True)
class Shape:
    """What one trial takes from the cluster."""

    workers: int
    cpus: int
    gpus: int
    """`cpus` and `gpus` are per worker."""

    @property
    def bundle(self) -> dict[str, int]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})


class WorkerGroup:
    def __init__(self, shape: Shape) -> None:
        placement = PlacementGroupSchedulingStrategy(ray.util.get_current_placement_group())
        actor = ray.remote(num_cpus=shape.cpus, num_gpus=shape.gpus)(Rank)
        self._ranks = [
            actor.options(scheduling_strategy=placement).remote(
                rank, shape.workers, shape.cpus, shape.gpus > 0
            )
            for rank in range(shape.workers)
        ]
        self._scratch = tempfile.TemporaryDirectory()
        self.call("join", self._meeting() if shape.workers > 1 else None)

    def _meeting(self) -> Rendezvous | str:
        """On one machine, a file: torch's TCP store asks DNS about even a loopback address."""
        if ray.util.get_node_ip_address().startswith("127."):
            return f"{self._scratch.name}/store"
        return ray.get(self._ranks[0].listen.remote())

    def call(self, method: str, *arguments: Any) -> Any:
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
