"""Negative Preference Optimization (arXiv 2404.05868)."""

from torch import Tensor
from torch.nn.functional import softplus

from trainables.unlearning.batch import Batch


def npo(
    forget: Batch, retain: Batch, alpha: float = 1.0, beta: float = 0.1, retain_loss: str = "nll"
) -> dict[str, Tensor]:
    """`forget_term` + α·NLL_r."""
    return {"forget": forget_term(forget, beta), "retain": alpha * retain.loss(retain_loss)}


def forget_term(forget: Batch, beta: float) -> Tensor:
    """(2/β)·E_f log(1 + (π/π₀)^β), where π is the probability of a whole answer."""
    log_ratios = forget.row_sums(forget.logprobs - forget.reference_logprobs)
    return 2 / beta * forget.row_mean(softplus(beta * log_ratios))
