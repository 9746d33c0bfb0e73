"""SatImp (Exploring Criteria of Loss Reweighting to Enhance LLM Unlearning, arXiv 2505.11953)."""

from torch import Tensor

from trainables.unlearning.batch import Batch


def satimp(
    forget: Batch,
    retain: Batch,
    *,
    alpha: float,
    gamma: float,
    beta1: float,
    beta2: float,
    retain_loss: str,
) -> dict[str, Tensor]:
    """γ·E_f p^β₁·(1 − p)^β₂·log p + α·NLL_r, over tokens. No gradient flows through the weight."""
    # Rounding can lift a memorised token's p above 1, and 1 − p would then have no real power.
    p = forget.logprobs.detach().exp().clamp(max=1)
    return {
        "forget": gamma * forget.token_mean(p**beta1 * (1 - p) ** beta2 * forget.logprobs),
        "retain": alpha * retain.loss(retain_loss),
    }
