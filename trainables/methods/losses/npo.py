"""Negative Preference Optimization (arXiv 2404.05868)."""

from torch import Tensor
from torch.nn.functional import softplus

from trainables.unlearning.batch import Batch


def npo(forget: Batch, retain: Batch, alpha: float = 1.0, beta: float = 0.1) -> dict[str, Tensor]:
    """(2/β)·E_f log(1 + (π/π₀)^β) + α·NLL_r, where π is the probability of a whole answer."""
    log_ratios = forget.row_sums(forget.logprobs - forget.reference_logprobs)
    return {
        "forget": 2 / beta * forget.row_mean(softplus(beta * log_ratios)),
        "retain": alpha * retain.nll(),
    }
