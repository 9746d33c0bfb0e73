"""The ranks of one trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")


@dataclass(frozen=True)
class World:
    """This process's place among a trial's ranks, with the collectives that they share.

    `World()` is a single process, for which every collective does nothing.
    """

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    def sum_(self, tensor: Tensor) -> Tensor:
        """Sum `tensor` over all ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def broadcast_(self, tensor: Tensor, source: int) -> Tensor:
        """Give every rank the `tensor` of the rank `source`, in place."""
        if self.size > 1:
            dist.broadcast(tensor, source)
        return tensor

    def owners(self, sizes: Sequence[int]) -> list[int]:
        """A rank for each of some tensors, so that all ranks get about as many entries."""
        loads, owners = [0] * self.size, [0] * len(sizes)
        for index in sorted(range(len(sizes)), key=lambda i: -sizes[i]):
            owners[index] = loads.index(min(loads))
            loads[owners[index]] += sizes[index]
        return owners

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values
