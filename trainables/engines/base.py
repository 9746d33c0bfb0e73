"""The engine in plain PyTorch (`train.engine: torch`), which the DeepSpeed engines extend."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from search_spaces.schema.train import Train
from trainables.distributed import World
from trainables.errors import Diverged
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import Recipe
from trainables.optim.torch_compat import local_optimizer

# Runs the forward pass of one micro-batch. The step's loss is the sum, not the mean, of what these
# return over all micro-batches and ranks.
MicroBatchLoss = Callable[[], Tensor]


def wants_curvature(optimizer: Any) -> bool:
    """Whether the optimizer asks for the gradient of sampled labels, as Sophia may."""
    return hasattr(optimizer, "wants_curvature") and optimizer.wants_curvature()


class Engine:
    """Sums gradients over micro-batches and ranks, clips them, and steps the optimizer.

    A method gives it one function for each of this rank's micro-batches, so that only one
    micro-batch's activations exist at a time. Every rank must give the same number of them::

        grad_norm = engine.step([partial(loss, rows) for rows in micro_batches], lr)
    """

    def __init__(self, model: LanguageModel, recipe: Recipe, train: Train, world: World) -> None:
        self._model, self._train, self._world = model, train, world
        self.parameters = [p for group in recipe.groups for p in group["params"]]
        self.optimizer: Any = self._build_optimizer(recipe)

    def step(self, losses: Sequence[MicroBatchLoss], lr: float) -> float:
        """Take one step on the sum of all ranks' losses, and return the gradient's norm."""
        self._model.digest = None
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self._backward(losses)
        return self._update()

    def gradient(self, losses: Sequence[MicroBatchLoss]) -> tuple[float, Tensor]:
        """The sum of all ranks' losses and its gradient, flat and whole on every rank.

        Ranks may have different numbers of losses, or none. Not for ZeRO 3.
        """
        total = self.parameters[0].new_zeros(sum(map(torch.numel, self.parameters)) + 1)
        for compute_loss in losses:
            with self._model.autocast():
                loss = compute_loss()
            # Not `backward`, which would set off DeepSpeed's reduction.
            gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
            for part, gradient in zip(self.unflatten(total[:-1]), gradients, strict=True):
                if gradient is not None:
                    part.add_(gradient)
            total[-1] += loss.detach()
        self._world.sum_(total)
        return float(total[-1]), total[:-1]

    def unflatten(self, flat: Tensor) -> list[Tensor]:
        """Views of a flat gradient, shaped like `parameters`."""
        parts = flat.split([parameter.numel() for parameter in self.parameters])
        return [part.view_as(p) for part, p in zip(parts, self.parameters, strict=True)]

    def step_along(self, gradient: Tensor, lr: float) -> float:
        """Take one step on a flat gradient that every rank has."""

        def linear_loss() -> Tensor:
            """Its gradient is `gradient`, which so reaches any engine by a backward pass."""
            pairs = zip(self.parameters, self.unflatten(gradient), strict=True)
            return torch.stack([(p * part).sum() for p, part in pairs]).sum() / self._world.size

        return self.step([linear_loss], lr)

    @property
    def wants_curvature(self) -> bool:
        """Whether the optimizer asks for `update_curvature` before its next step."""
        return wants_curvature(local_optimizer(self.optimizer))

    def update_curvature(self, losses: Sequence[MicroBatchLoss], tokens: int) -> None:
        """Give the optimizer the gradient of a loss on labels that the model drew itself."""
        self._backward(losses)
        gradients = {parameter: parameter.grad for parameter in self.parameters}
        local_optimizer(self.optimizer).update_curvature(gradients, tokens)
        self._model.module.zero_grad()

    def weights(self) -> Mapping[str, Tensor]:
        """The trained weights, whole, and not copies. Every rank must read the same ones."""
        named = self._model.module.named_parameters()
        return {name: weight.detach() for name, weight in named if weight.requires_grad}

    def state_dict(self) -> dict[str, Any]:
        """This rank's part of the optimizer's state."""
        return local_optimizer(self.optimizer).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        local_optimizer(self.optimizer).load_state_dict(state)

    def close(self) -> None:
        self._model.module.zero_grad()

    def _build_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        if self._world.size == 1:
            return recipe.build()
        from torch.distributed.optim import ZeroRedundancyOptimizer

        # Each rank keeps the state of some whole tensors, and broadcasts their new values.
        return ZeroRedundancyOptimizer(recipe.groups, recipe.optimizer_class, **recipe.defaults)

    def _backward(self, losses: Sequence[MicroBatchLoss]) -> None:
        self._gradients()
        for compute_loss in losses:
            with self._model.autocast():
                loss = compute_loss()
            loss.backward()
        for gradient in self._gradients():
            self._world.sum_(gradient)

    def _update(self) -> float:
        norm = self._clip()
        self.optimizer.step()
        self._model.module.zero_grad()
        return norm

    def _gradients(self) -> list[Tensor]:
        """A parameter that has none gets zeros, since another rank may use it.

        They are made before the first micro-batch. Every micro-batch then runs beside the same
        tensors, so smaller ones always need less memory.
        """
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return [parameter.grad for parameter in self.parameters]

    def _clip(self) -> float:
        norm = torch.nn.utils.get_total_norm(self._gradients())
        if not math.isfinite(norm):
            raise Diverged(f"the gradient's norm is {norm}")
        if (limit := self._train.max_grad_norm) and norm > limit:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, limit, norm)
        return float(norm)
