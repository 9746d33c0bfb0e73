"""Weighted gradient ascent (Rethinking LLM Unlearning Objectives, arXiv 2502.19301)."""

from torch import Tensor

from trainables.unlearning.batch import Batch


def wga(
    forget: Batch, retain: Batch, *, alpha: float, gamma: float, beta: float, retain_loss: str
) -> dict[str, Tensor]:
    """γ·E_f p^β·log p + α·NLL_r, over tokens. No gradient flows through the weight p^β."""
    weights = (beta * forget.logprobs.detach()).exp()
    return {
        "forget": gamma * forget.token_mean(weights * forget.logprobs),
        "retain": alpha * retain.loss(retain_loss),
    }
