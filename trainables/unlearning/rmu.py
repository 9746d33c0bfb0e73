"""Representation Misdirection for Unlearning (The WMDP Benchmark, arXiv 2403.03218)."""

import torch
from torch import Tensor

from trainables.unlearning.batch import Batch


def rmu(
    forget: Batch, retain: Batch, alpha: float = 1.0, block: int = 7, steering: float = 2.0
) -> dict[str, Tensor]:
    """E_f‖h − c·u‖² + α·E_r‖h − h₀‖², where u is a random unit vector that the seed fixes."""
    hidden = forget.hidden(block)
    direction = torch.rand(hidden.shape[-1], generator=torch.Generator().manual_seed(forget.seed))
    target = (steering * direction / direction.norm()).to(hidden)
    return {
        "forget": _mean_square(forget, hidden - target),
        "retain": alpha
        * _mean_square(retain, retain.hidden(block) - retain.reference_hidden(block)),
    }


def _mean_square(batch: Batch, differences: Tensor) -> Tensor:
    """(tokens, features) → the mean over features, then over a row's tokens, then over rows."""
    return batch.row_mean(batch.row_sums(differences.square().mean(-1)) / batch.lengths)
