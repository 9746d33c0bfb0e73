"""Gradient difference."""

from torch import Tensor

from trainables.unlearning.batch import Batch


def grad_diff(
    forget: Batch, retain: Batch, alpha: float = 1.0, retain_loss: str = "nll"
) -> dict[str, Tensor]:
    """−NLL_f + α·NLL_r, with means over tokens. Unbounded below."""
    return {"forget": -forget.nll(), "retain": alpha * retain.loss(retain_loss)}
