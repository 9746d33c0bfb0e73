"""SimNPO (Simplicity Prevails, arXiv 2410.07163)."""

from torch import Tensor
from torch.nn.functional import softplus

from trainables.unlearning.batch import Batch


def simnpo(
    forget: Batch,
    retain: Batch,
    *,
    alpha: float,
    gamma: float,
    beta: float,
    delta: float,
    retain_loss: str,
) -> dict[str, Tensor]:
    """γ·(2/β)·E_f −log σ(β·(NLL − δ)) + α·NLL_r, where NLL is a mean over one answer's tokens."""
    logprobs = forget.row_sums(forget.logprobs) / forget.lengths
    return {
        "forget": gamma * 2 / beta * forget.row_mean(softplus(beta * (logprobs + delta))),
        "retain": alpha * retain.loss(retain_loss),
    }
