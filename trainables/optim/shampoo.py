"""Classic Shampoo, on running averages."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from trainables.optim.base import Group
from trainables.optim.eigenbases import SIDES, accumulate, oriented, square_shapes
from trainables.optim.matrix import ADAMW_BETAS, MatrixOptimizer, Shapes, State


def inverse_fourth_root(factor: Tensor, damping: float) -> Tensor:
    """(L + damping·λ_max·I)^(-1/4) for L (batch, m, m), and zero where L is zero."""
    # In float32 the error of the small eigenvalues would be as large as the default damping.
    values, vectors = torch.linalg.eigh(factor.double())
    damped = values.clamp(min=0) + damping * values[:, -1:]
    roots = torch.where(damped > 0, damped**-0.25, 0).to(factor)
    vectors = vectors.to(factor)
    return (vectors * roots[:, None]) @ vectors.mT


class Shampoo(MatrixOptimizer):
    """Classic Shampoo: the update is L^(-1/4)·M·R^(-1/4).

    M, L and R are bias-corrected averages of the gradient G, of GGᵀ and of GᵀG, with the two
    `betas`. `damping` times a factor's largest eigenvalue is added to all its eigenvalues. The
    roots are recomputed in each of the first `precondition_frequency` steps, and then once in
    that many.

    Weights must be float32 or float64. Vectors, and groups with `"adamw": True`, get AdamW with
    `adamw_betas`; `trainables.optim.routing.recipe` makes such groups for a language model::

        groups = [{"params": block_matrices}, {"params": embeddings, "adamw": True}]
        optimizer = Shampoo(groups, lr=1e-3)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.95, 0.95),
        damping: float = 1e-6,
        precondition_frequency: int = 1,
        adamw_betas: tuple[float, float] = ADAMW_BETAS,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            betas=betas,
            damping=damping,
            precondition_frequency=precondition_frequency,
            adamw_betas=adamw_betas,
        )

    def state_shapes(self, rows: int, columns: int, vector: bool, group: Group) -> Shapes:
        return square_shapes(rows, columns, "factor", "root") | {"momentum": (rows, columns)}

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor:
        beta1, beta2 = group["betas"]
        period = group["precondition_frequency"]
        for side in SIDES:
            factor = state[f"{side}_factor"]
            accumulate(factor, oriented(side, gradient), beta2)
            # Early factors lack directions, which a stale root would magnify when they turn up.
            if calls < period or calls % period == 0:
                root = inverse_fourth_root(factor / (1 - beta2**calls), group["damping"])
                state[f"{side}_root"].copy_(root)
        momentum = state["momentum"].lerp_(gradient, 1 - beta1) / (1 - beta1**calls)
        return state["left_root"] @ momentum @ state["right_root"]
