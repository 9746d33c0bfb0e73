"""What the cluster can hold, now or once it has scaled up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import ray
from ray._private.state import state

from search_spaces.errors import BadInput
from search_spaces.train import Hardware
from trainables.modeling.devices import chosen_device
from trainables.tune.worker_group import Shape

# What an autoscaler group with no upper bound counts as.
_UNBOUNDED = 1_000

Nodes = Sequence[tuple[Mapping[str, float], int]]


@dataclass(frozen=True)
class Capacity:
    """Kinds of node, each with its resources and its count."""

    present: Nodes
    possible: Nodes = ()

    @classmethod
    def of_cluster(cls) -> Self:
        config = state.get_cluster_config()
        groups = config.node_group_configs if config else ()
        return cls(
            [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]],
            [(dict(g.resources), g.max_count if g.max_count >= 0 else _UNBOUNDED) for g in groups],
        )

    @property
    def has_gpu(self) -> bool:
        return any(own.get("GPU") and count for own, count in (*self.present, *self.possible))

    def shape(self, train: Hardware) -> Shape:
        """A trial's demand. One that could never be met is refused, since Tune would wait."""
        gpus = int(chosen_device(train.device, self.has_gpu) == "cuda")
        shape = Shape(train.workers, train.cpus_per_worker, gpus)
        if not self.slots(shape):
            each = " and ".join(f"{amount} {name}" for name, amount in shape.bundle.items())
            raise BadInput(
                f"train.workers is {shape.workers}, with {each} each, but the cluster can hold at "
                f"most {self._workers(shape)} such workers; lower train.workers or "
                "train.cpus_per_worker, or give a larger cluster's --address"
            )
        return shape

    def slots(self, shape: Shape) -> int:
        return self._workers(shape) // shape.workers

    def _workers(self, shape: Shape) -> int:
        return max(
            sum(
                count * int(min(own.get(name, 0) // need for name, need in shape.bundle.items()))
                for own, count in nodes
            )
            for nodes in (self.present, self.possible)
        )
