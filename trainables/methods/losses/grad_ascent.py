"""Gradient ascent (Knowledge Unlearning for Mitigating Privacy Risks, arXiv 2210.01504)."""

from torch import Tensor

from trainables.unlearning.batch import Batch


def grad_ascent(forget: Batch, retain: Batch) -> dict[str, Tensor]:
    """−NLL_f. Unbounded below, and nothing holds the retain rows."""
    return {"forget": -forget.nll()}
