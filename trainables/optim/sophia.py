"""Sophia-G (arXiv 2305.14342), by default as the Spectral Unlearning code runs it."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from search_spaces.errors import did_you_mean
from trainables.optim.base import Group, GroupOptimizer, gradient_of

CURVATURES = ("gradient", "sampled")
SAMPLING_PERIOD = 10


class Sophia(GroupOptimizer):
    """Sophia-G: each entry's update is clip(M / (ρ·h + ε), −1, 1).

    M averages the gradient and h averages tokens × gradient², with the two `betas`. Weights must
    be float32 or float64. By default h takes the training gradient at every step, with
    `batch_tokens` as the count, and the optimizer is used like any other::

        optimizer = Sophia(model.parameters(), lr=1e-4, weight_decay=0.0)

    With `curvature="sampled"`, as in the paper, h takes the gradient of labels drawn from the
    model, at every tenth step. Supply it before each step that asks for it::

        if optimizer.wants_curvature():
            gradients = torch.autograd.grad(mean_loss_on_sampled_labels, parameters)
            optimizer.update_curvature(dict(zip(parameters, gradients)), tokens)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-4,
        weight_decay: float = 0.1,
        betas: tuple[float, float] = (0.9, 0.95),
        rho: float = 0.04,
        eps: float = 1e-5,
        curvature: str = "gradient",
        batch_tokens: int = 5120,
    ) -> None:
        if curvature not in CURVATURES:
            raise ValueError(did_you_mean("curvature", curvature, CURVATURES))
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            betas=betas,
            rho=rho,
            eps=eps,
            curvature=curvature,
            batch_tokens=batch_tokens,
        )
        # Not in a parameter's state, because a rank that owns none must count too; not in a
        # group, because ZeroRedundancyOptimizer overwrites those with its own copies.
        self.clock = {"steps": 0, "sampled_at": -1}

    def wants_curvature(self) -> bool:
        """Whether the next step needs a sampled-label gradient; the same on every rank."""
        sampled = self.defaults["curvature"] == "sampled"
        return sampled and self.clock["steps"] % SAMPLING_PERIOD == 0

    @torch.no_grad()
    def update_curvature(self, gradients: Mapping[nn.Parameter, Tensor], tokens: int) -> None:
        """Takes the gradients of the mean cross-entropy over `tokens` labels the model sampled."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter in gradients:
                    self._observe(parameter, gradients[parameter], tokens, group)
        self.clock["sampled_at"] = self.clock["steps"]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if self.wants_curvature() and self.clock["sampled_at"] != self.clock["steps"]:
            raise RuntimeError(
                "Sophia with sampled curvature needs update_curvature() before this step; "
                "without it the update would be sign descent"
            )
        loss = super().step(closure)
        self.clock["steps"] += 1
        return loss

    def update(self, parameters: list[Tensor], group: Group) -> None:
        for parameter in parameters:
            gradient, state = gradient_of(parameter), self._state_of(parameter)
            if group["curvature"] == "gradient":
                self._observe(parameter, gradient, group["batch_tokens"], group)
            momentum = state["momentum"].lerp_(gradient, 1 - group["betas"][0])
            denominator = state["curvature"].mul(group["rho"]).add_(group["eps"])
            ratio = torch.div(momentum, denominator, out=denominator).clamp_(-1, 1)
            if group["weight_decay"]:
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
            parameter.add_(ratio, alpha=-group["lr"])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"clock": dict(self.clock)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.clock = dict(state_dict["clock"])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"clock": self.clock}

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        if not state:
            state |= {name: torch.zeros_like(parameter) for name in ("momentum", "curvature")}
        return state

    def _observe(self, parameter: Tensor, gradient: Tensor, tokens: int, group: Group) -> None:
        # Each estimate carries its own token count, so batches may differ in size.
        beta, curvature = group["betas"][1], self._state_of(parameter)["curvature"]
        curvature.mul_(beta).addcmul_(gradient, gradient, value=(1 - beta) * tokens)
