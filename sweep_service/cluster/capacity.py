"""What the cluster can hold, now or once it has scaled up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import ray

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import Autoscaling
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.train import Hardware
from trainables.modeling.devices import select_device
from trainables.tune.worker_group import TrialResources

Nodes = Sequence[tuple[Mapping[str, float], int]]


@dataclass(frozen=True)
class Capacity:
    """The nodes that a cluster has (`present`), and those it may grow to (`possible`).

    Each is a list of node types: the resources of one node, and how many such nodes there are.
    """

    present: Nodes
    possible: Nodes = ()

    @classmethod
    def of_cluster(cls, limits: Autoscaling | None) -> Self:
        """The connected cluster. `limits` come from the sweep file, as Ray tells a job none."""
        return cls(
            [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]],
            [({"CPU": limits.cpus, "GPU": limits.gpus}, limits.nodes)] if limits else (),
        )

    @property
    def has_gpu(self) -> bool:
        return any(node.get("GPU") for node, _ in (*self.present, *self.possible))

    def trial_resources(self, train: Hardware) -> TrialResources:
        """What a trial asks for. It is refused if it can never be met, since Tune would wait."""
        on_gpu = select_device(train.device, self.has_gpu) == "cuda"
        resources = TrialResources(
            train.workers, train.cpus_per_worker, train.gpus_per_worker * on_gpu
        )
        if not self.slots(resources):
            demand = _describe_demand(resources)
            raise BadInput(
                f"train.workers is {resources.workers}, with {demand} each, but the cluster can "
                f"hold at most {self._max_workers(resources)} such workers; lower train.workers or "
                "train.cpus_per_worker, give a larger cluster's --address, or set `autoscaling` "
                "if this one grows"
            )
        return resources

    def task_resources(self, name: str, task: TaskSettings, rank: TrialResources) -> TrialResources:
        gpus = rank.gpus if task.gpus is None else task.gpus
        resources = TrialResources(1, task.cpus or rank.cpus, gpus, task=True)
        if not self.slots(resources):
            raise BadInput(
                f"{name} asks for {_describe_demand(resources)}, which no node of the cluster has; "
                "lower its `cpus` or `gpus`"
            )
        return resources

    def slots(self, resources: TrialResources) -> int:
        return self._max_workers(resources) // resources.workers

    def _max_workers(self, resources: TrialResources) -> int:
        def workers_on(node: Mapping[str, float]) -> int:
            by_cpu = int(node.get("CPU", 0) // resources.cpus)
            if not resources.gpus:
                return by_cpu
            # A worker's share of a GPU cannot be made up from two GPUs.
            return min(by_cpu, int(node.get("GPU", 0)) * math.floor(1 / resources.gpus + 1e-9))

        return max(
            sum(count * workers_on(node) for node, count in nodes)
            for nodes in (self.present, self.possible)
        )


def _describe_demand(resources: TrialResources) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.bundle.items())
