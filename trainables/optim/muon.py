"""Muon, from Keller Jordan's "Muon: An optimizer for hidden layers in neural networks"."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from search_spaces.errors import did_you_mean
from trainables.optim.base import Group
from trainables.optim.matrix import ADAMW_BETAS, MatrixOptimizer, State

SCALINGS: dict[str, Callable[[int, int], float]] = {
    "original": lambda outputs, inputs: math.sqrt(max(1, outputs / inputs)),
    "match_rms_adamw": lambda outputs, inputs: 0.2 * math.sqrt(max(outputs, inputs)),
    "rms_to_rms": lambda outputs, inputs: math.sqrt(outputs / inputs),
}


def newton_schulz(matrix: Tensor, steps: int) -> Tensor:
    """UΣVᵀ (batch, m, n) with its singular values moved close to 1; they do not converge."""
    tall = matrix.shape[-2] > matrix.shape[-1]
    wide = matrix.mT if tall else matrix
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp(min=1e-7)
    # Most CPUs emulate bfloat16, far more slowly than they compute in float32.
    if matrix.is_cuda and matrix.dtype == torch.float32:
        wide = wide.bfloat16()
    for _ in range(steps):
        gram = wide @ wide.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return (wide.mT if tall else wide).to(matrix.dtype)


class Muon(MatrixOptimizer):
    """Momentum, orthogonalised: for a momentum UΣVᵀ, the update is close to UVᵀ.

    `ns_steps` Newton-Schulz iterations approximate it. `scaling` then multiplies an out×in update
    by √max(1, out/in) (`original`), 0.2·√max(out, in) (`match_rms_adamw`) or √(out/in)
    (`rms_to_rms`).

    Weights must be float32 or float64. Vectors, and groups with `"adamw": True`, get AdamW with
    `adamw_betas`; `trainables.optim.routing.recipe` makes such groups for a language model::

        groups = [{"params": block_matrices}, {"params": embeddings, "adamw": True}]
        optimizer = Muon(groups, lr=1e-3, weight_decay=0.0)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_steps: int = 5,
        scaling: str = "original",
        adamw_betas: tuple[float, float] = ADAMW_BETAS,
    ) -> None:
        if scaling not in SCALINGS:
            raise ValueError(did_you_mean("scaling", scaling, SCALINGS))
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_steps=ns_steps,
            scaling=scaling,
            adamw_betas=adamw_betas,
        )

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor:
        average = state["momentum"].lerp_(gradient, 1 - group["momentum"])
        if group["nesterov"]:
            average = gradient.lerp(average, group["momentum"])
        outputs, inputs = (gradient.mT if group["transposed"] else gradient).shape[1:]
        scale = SCALINGS[group["scaling"]](outputs, inputs)
        return newton_schulz(average, group["ns_steps"]).mul_(scale)
