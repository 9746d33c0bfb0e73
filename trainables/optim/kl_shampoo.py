"""Understanding and Improving Shampoo and SOAP via KL Minimization (arXiv 2509.03378)."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from trainables.optim.base import Group
from trainables.optim.eigenbases import (
    SIDES,
    accumulate,
    init_bases,
    oriented,
    power_iteration,
    rotate,
    square_shapes,
)
from trainables.optim.matrix import ADAMW_BETAS, MatrixOptimizer, Shapes, State
from trainables.optim.tensor_cores import tensor_cores


class KLShampoo(MatrixOptimizer):
    """Shampoo whose two factors whiten each other: the update is L^(-1/2)·M·R^(-1/2).

    M averages the gradient G, L averages G·R⁻¹·Gᵀ, and R averages Gᵀ·L⁻¹·G, with the two `betas`.
    The factors' eigenvalues start at `init_factor` and follow every step. Their eigenbases are
    refreshed every `precondition_frequency` steps. The first step only finds the bases, and leaves
    the matrices unchanged.

    Weights must be float32 or float64. Vectors, and groups with `"adamw": True`, get AdamW with
    `adamw_betas`; `trainables.optim.routing.recipe` makes such groups for a language model::

        groups = [{"params": block_matrices}, {"params": embeddings, "adamw": True}]
        optimizer = KLShampoo(groups, lr=1e-4, weight_decay=0.0)
    """

    decays_first = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-4,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.98),
        eps: float = 1e-8,
        precondition_frequency: int = 10,
        init_factor: float = 0.1,
        adamw_betas: tuple[float, float] = ADAMW_BETAS,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            betas=betas,
            eps=eps,
            precondition_frequency=precondition_frequency,
            init_factor=init_factor,
            adamw_betas=adamw_betas,
        )

    def state_shapes(self, rows: int, columns: int, vector: bool, group: Group) -> Shapes:
        shapes: Shapes = {"left_values": (rows,), "right_values": (columns,)}
        shapes |= square_shapes(rows, columns, "factor", "basis")
        return shapes | {"momentum": (rows, columns)}

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor | None:
        _, beta2 = group["betas"]
        if calls == 1:
            init_bases(gradient, state)
            for side in SIDES:
                matrix = oriented(side, gradient)
                accumulate(state[f"{side}_factor"], matrix / matrix.shape[-1] ** 0.5, beta2)
                state[f"{side}_values"].fill_(group["init_factor"])
            return None

        with tensor_cores(group):
            direction = _whiten_and_observe(gradient, state, group)
        if (calls - 1) % group["precondition_frequency"] == 0:
            for side in SIDES:
                basis = state[f"{side}_basis"]
                basis.copy_(power_iteration(state[f"{side}_factor"] @ basis, basis))
        return direction


def _whiten_and_observe(gradient: Tensor, state: State, group: Group) -> Tensor:
    """Returns the whitened momentum, and adds `gradient` to the factors and their eigenvalues."""
    beta1, beta2 = group["betas"]
    roots = {side: state[f"{side}_values"].sqrt() for side in SIDES}
    scale = (roots["left"][:, :, None] * roots["right"][:, None]).add_(group["eps"])
    momentum = state["momentum"].lerp_(gradient, 1 - beta1)
    direction = rotate(rotate(momentum, state).div_(scale), state, back=True)

    for side, other in (SIDES, SIDES[::-1]):
        matrix = oriented(side, gradient)
        size, other_size = matrix.shape[1:]
        whitened = matrix @ state[f"{other}_basis"] / (roots[other][:, None] * other_size**0.5)
        accumulate(state[f"{side}_factor"], whitened, beta2)
        observed = (state[f"{side}_basis"].mT @ whitened).square_().sum(-1)
        largest_inverse_root = max(10, min(size, 4000))
        state[f"{side}_values"].lerp_(observed, 1 - beta2).clamp_(min=largest_inverse_root**-2)
    return direction
