"""The base of the built-in optimizers, which checks their arguments and the weights' precision."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

Group = dict[str, Any]


class GroupOptimizer(Optimizer):
    """An optimizer that updates one parameter group at a time."""

    def __init__(self, params: ParamsT, **defaults: Any) -> None:
        for name, value in defaults.items():
            if name in ("lr", "weight_decay") and not value >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value}")
            decays = value if name.endswith("betas") else [value] if name == "momentum" else []
            if not all(0 <= decay < 1 for decay in decays):
                raise ValueError(f"{name} must lie in [0, 1), not {value}")
        super().__init__(params, defaults)

    def update(self, parameters: list[Tensor], group: Group) -> None:
        """Moves `parameters`, which are those of `group` that have a gradient."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not parameters:
                continue
            # Checked here because an engine may swap in master weights after construction.
            if narrow := {p.dtype for p in parameters} - {torch.float32, torch.float64}:
                raise TypeError(
                    f"{type(self).__name__} got {narrow.pop()} parameters, which would round small "
                    "updates away; keep trainable weights in float32 and use autocast"
                )
            with torch.no_grad(), torch.autocast(parameters[0].device.type, enabled=False):
                self.update(parameters, group)
        return loss


def gradient_of(parameter: Tensor) -> Tensor:
    """The gradient of a parameter that `step` has found to have one."""
    assert parameter.grad is not None
    return parameter.grad
