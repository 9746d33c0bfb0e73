"""SOAP: Improving and Stabilizing Shampoo using Adam (arXiv 2409.11321)."""

import math

from torch import Tensor
from torch.optim.optimizer import ParamsT

from trainables.optim.base import Group
from trainables.optim.eigenbases import (
    SIDES,
    above_noise,
    accumulate,
    init_bases,
    oriented,
    power_iteration,
    rotate,
    square_shapes,
)
from trainables.optim.matrix import ADAMW_BETAS, MatrixOptimizer, Shapes, State
from trainables.optim.tensor_cores import tensor_cores


class Soap(MatrixOptimizer):
    """Adam in the eigenbases of Shampoo's factors, which average GGᵀ and GᵀG of the gradient G.

    `betas` are Adam's, and `shampoo_beta` is the factors' decay (`betas[1]` if unset). The bases
    are refreshed every `precondition_frequency` steps. The first step only finds them, and leaves
    the weights unchanged. Vectors, and axes longer than `max_precond_dim`, are not rotated.

    Weights must be float32 or float64. Groups with `"adamw": True` get AdamW with
    `adamw_betas`; `trainables.optim.routing.recipe` makes such groups for a language model::

        groups = [{"params": block_matrices}, {"params": embeddings, "adamw": True}]
        optimizer = Soap(groups, lr=1e-4, weight_decay=0.0)
    """

    takes_vectors = True
    decays_first = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 3e-3,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.95, 0.95),
        shampoo_beta: float | None = None,
        eps: float = 1e-8,
        precondition_frequency: int = 10,
        max_precond_dim: int = 10000,
        adamw_betas: tuple[float, float] = ADAMW_BETAS,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            betas=betas,
            shampoo_beta=shampoo_beta,
            eps=eps,
            precondition_frequency=precondition_frequency,
            max_precond_dim=max_precond_dim,
            adamw_betas=adamw_betas,
        )

    def state_shapes(self, rows: int, columns: int, vector: bool, group: Group) -> Shapes:
        limit = 0 if vector else group["max_precond_dim"]
        squares = square_shapes(rows, columns, "factor", "basis")
        rotated = {name: shape for name, shape in squares.items() if shape[0] <= limit}
        return {"momentum": (rows, columns), "variance": (rows, columns), **rotated}

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor | None:
        beta1, beta2 = group["betas"]
        factor_beta = beta2 if group["shampoo_beta"] is None else group["shampoo_beta"]
        sides = [side for side in SIDES if f"{side}_basis" in state]
        with tensor_cores(group):
            for side in sides:
                accumulate(state[f"{side}_factor"], oriented(side, gradient), factor_beta)
        step = calls - 1
        if step == 0:
            init_bases(gradient, state)
            return None

        # Momentum is kept rotated, which saves one of the paper's three rotations a step.
        with tensor_cores(group):
            rotated = rotate(gradient, state)
            momentum = state["momentum"].lerp_(rotated, 1 - beta1)
            variance = state["variance"].mul_(beta2).addcmul_(rotated, rotated, value=1 - beta2)
            direction = rotate(momentum / variance.sqrt().add_(group["eps"]), state, back=True)

        if step % group["precondition_frequency"] == 0:
            unrotated = rotate(momentum, state, back=True)
            for side in sides:
                _refresh(state[f"{side}_factor"], state[f"{side}_basis"], oriented(side, variance))
            momentum.copy_(rotate(unrotated, state))
        return direction.mul_(math.sqrt(1 - beta2**step) / (1 - beta1**step))


def _refresh(factor: Tensor, basis: Tensor, variance: Tensor) -> None:
    """Sorts and renews `basis` (batch, m, m) in place; the rows of `variance` follow the sort."""
    product = factor @ basis
    eigenvalues = (basis * product).sum(-2)
    # Null directions tie at zero and so keep their order.
    order = (eigenvalues * above_noise(eigenvalues)).argsort(dim=-1, descending=True, stable=True)
    variance.copy_(variance.gather(-2, order[:, :, None].expand_as(variance)))
    columns = order[:, None].expand_as(basis)
    basis.copy_(power_iteration(product.gather(-1, columns), basis.gather(-1, columns)))
