"""The spectral-exponent optimizer of Spectral Unlearning (arXiv 2611.11902, figure 14)."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from trainables.optim.base import Group
from trainables.optim.eigenbases import thin_svd
from trainables.optim.matrix import ADAMW_BETAS, MatrixOptimizer, State


def spectral_power(matrix: Tensor, p: float) -> Tensor:
    """UΣᵖVᵀ / RMS(UΣᵖVᵀ) for UΣVᵀ (batch, m, n), without singular values below 1e-6·σ_max."""
    left, values, right = thin_svd(matrix)
    largest = values[:, :1]
    powers = torch.where(values > 1e-6 * largest, (values / largest) ** p, 0)
    # The largest power is 1, so the floor only keeps a zero matrix zero.
    rms = powers.norm(dim=-1, keepdim=True).clamp(min=1) / matrix[0].numel() ** 0.5
    return (left * (powers / rms)[:, None]) @ right


class Spectral(MatrixOptimizer):
    """For a momentum UΣVᵀ, the update is UΣᵖVᵀ, scaled to a root mean square of 1.

    `p=0` flattens the spectrum, as Muon does, and `p=1` is normalised momentum. Every step takes
    an exact SVD of each matrix, so this is for studying the exponent and not for speed.

    Weights must be float32 or float64. Vectors, and groups with `"adamw": True`, get AdamW with
    `adamw_betas`; `trainables.optim.routing.recipe` makes such groups for a language model::

        groups = [{"params": block_matrices}, {"params": embeddings, "adamw": True}]
        optimizer = Spectral(groups, lr=1e-4, p=0.5)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        p: float = 0.0,
        momentum: float = 0.95,
        adamw_betas: tuple[float, float] = ADAMW_BETAS,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            p=p,
            momentum=momentum,
            adamw_betas=adamw_betas,
        )

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor:
        return spectral_power(state["momentum"].lerp_(gradient, 1 - group["momentum"]), group["p"])
