"""The engine in plain torch, which also defines what every engine does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from search_spaces.train import Train
from trainables.engines.world import World
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import Recipe

# Computes one micro-batch's share of the step's loss. Shares add up over micro-batches and ranks.
Share = Callable[[], Tensor]


class Diverged(ArithmeticError):
    """A loss, gradient or score is no longer a finite number."""


class Engine:
    """Sums gradients over micro-batches and ranks, clips them, and steps."""

    def __init__(self, model: LanguageModel, recipe: Recipe, train: Train, world: World) -> None:
        self._model, self._train, self._world = model, train, world
        self._parameters = [p for group in recipe.groups for p in group["params"]]
        self.optimizer: Any = self._build(recipe)

    def step(self, shares: Sequence[Share], lr: float) -> float:
        """Take one step on the sum of all ranks' shares, and return the gradient's norm."""
        self._model.digest = None
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self._backward(shares)
        return self._update()

    @property
    def wants_curvature(self) -> bool:
        """Whether the optimizer asks for `update_curvature` before its next step."""
        return getattr(self._own_part, "wants_curvature", bool)()

    def update_curvature(self, shares: Sequence[Share], tokens: int) -> None:
        """Give the optimizer the gradient of a loss on labels that the model drew itself."""
        self._backward(shares)
        self._own_part.update_curvature({p: p.grad for p in self._parameters}, tokens)
        self._model.module.zero_grad()

    def weights(self) -> dict[str, Tensor]:
        """The trained weights, whole. Every rank must call this."""
        named = self._model.module.named_parameters()
        return {
            name: self._whole(parameter) for name, parameter in named if parameter.requires_grad
        }

    def state_dict(self) -> dict[str, Any]:
        """This rank's part of the optimizer's state."""
        return self._own_part.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._own_part.load_state_dict(state)

    def close(self) -> None:
        self._model.module.zero_grad()

    @property
    def _own_part(self) -> Any:
        return getattr(self.optimizer, "optim", self.optimizer)

    def _build(self, recipe: Recipe) -> torch.optim.Optimizer:
        if self._world.size == 1:
            return recipe.build()
        from torch.distributed.optim import ZeroRedundancyOptimizer

        # Each rank keeps the state of some whole tensors, and broadcasts their new values.
        return ZeroRedundancyOptimizer(recipe.groups, recipe.optimizer_class, **recipe.defaults)

    def _backward(self, shares: Sequence[Share]) -> None:
        for share in shares:
            with self._model.autocast():
                loss = share()
            loss.backward()
        for gradient in self._gradients():
            self._world.sum_(gradient)

    def _update(self) -> float:
        norm = self._clip()
        self.optimizer.step()
        self._model.module.zero_grad()
        return norm

    def _gradients(self) -> list[Tensor]:
        """An unused parameter gets zeros, since another rank may have used it."""
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return [parameter.grad for parameter in self._parameters]

    def _clip(self) -> float:
        norm = torch.nn.utils.get_total_norm(self._gradients())
        if not math.isfinite(norm):
            raise Diverged(f"the gradient's norm is {norm}")
        if (limit := self._train.max_grad_norm) and norm > limit:
            torch.nn.utils.clip_grads_with_norm_(self._parameters, limit, norm)
        return float(norm)

    def _whole(self, parameter: Tensor) -> Tensor:
        return parameter.detach().cpu()
