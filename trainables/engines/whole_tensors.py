"""DeepSpeed's ZeRO stages 1 to 3, for an optimizer that needs whole tensors, as SOAP does."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from trainables.engines import deepspeed_compat
from trainables.engines.base import Engine, MicroBatchLoss
from trainables.engines.zero import ZeroEngine
from trainables.errors import Diverged
from trainables.optim.routing import Recipe


class _NoUpdate(torch.optim.Optimizer):
    """What DeepSpeed steps, so that its own step only hands out the new weights."""

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        pass


class WholeTensorEngine(ZeroEngine):
    """DeepSpeed shards the weights and gradients, and each tensor is updated whole on one rank.

    That rank is the tensor's *owner*. It alone has the tensor's master weights and optimizer state.
    A step gathers each gradient to its owner, and writes the owner's result into DeepSpeed's
    shards. With `train.offload`, owners keep their tensors, and update them, in host memory.
    """

    def update_curvature(self, losses: Sequence[MicroBatchLoss], tokens: int) -> None:
        self._backward(losses)
        self._gather_gradients()
        masters = self._masters.values()
        self.optimizer.update_curvature({master: master.grad for master in masters}, tokens)
        self._finish_step()

    def state_dict(self) -> dict[str, Any]:
        return Engine.state_dict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        Engine.load_state_dict(self, state)

    def close(self) -> None:
        self._masters.clear()
        super().close()

    def _build_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        """This runs before DeepSpeed has divided the parameters."""
        device = "cpu" if self._train.offload else self._model.device
        self._shapes = [parameter.shape for parameter in self.parameters]
        self._owners = self._world.owners([shape.numel() for shape in self._shapes])
        self._masters: dict[Tensor, Tensor] = {
            parameter: nn.Parameter(parameter.detach().to(device, copy=True))
            for parameter, owner in zip(self.parameters, self._owners, strict=True)
            if owner == self._world.rank
        }
        groups = [
            group | {"params": [self._masters[p] for p in group["params"] if p in self._masters]}
            for group in recipe.groups
        ]
        return replace(recipe, groups=groups).build()

    def _optimizer_for_deepspeed(self, recipe: Recipe) -> torch.optim.Optimizer:
        return _NoUpdate(self.parameters, {"lr": 0.0})

    def _config(self) -> dict[str, Any]:
        return super()._config() | {"gradient_clipping": 0.0}

    def _update(self) -> float:
        norm = self._gather_gradients()
        if (limit := self._train.max_grad_norm) and norm > limit:
            torch.nn.utils.clip_grads_with_norm_(self._masters.values(), limit, torch.tensor(norm))
        self.optimizer.step()
        device = self._model.device
        for parameter, shape, owner in zip(
            self.parameters, self._shapes, self._owners, strict=True
        ):
            master = self._masters.get(parameter)
            value = parameter.new_empty(shape) if master is None else master.detach().to(device)
            self._world.broadcast_(value, owner)
            deepspeed_compat.set_weight(parameter, value, self._world.rank)
        self._finish_step()
        return norm

    def _gather_gradients(self) -> float:
        """Give each master its whole gradient, and return the norm of them all."""
        norms = []
        for parameter in self.parameters:
            gradient = deepspeed_compat.whole_gradient(parameter)
            norms.append(gradient.norm())
            if (master := self._masters.get(parameter)) is not None:
                master.grad = gradient.to(master.device)
        if not math.isfinite(norm := float(torch.stack(norms).norm())):
            raise Diverged(f"the gradient's norm is {norm}")
        return norm

    def _finish_step(self) -> None:
        self.optimizer.zero_grad()
        self._engine.step()
