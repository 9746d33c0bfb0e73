"""Divergences between two predictions of a token, from their logits.

Each takes `logits` and `reference`, both (tokens, vocabulary), and returns (tokens,). Only `logits`
gets a gradient. p is their softmax, and p₀ that of `reference`. A logit may be −∞.
"""

import torch
from torch import Tensor


def kl_divergence(logits: Tensor, reference: Tensor) -> Tensor:
    """KL(p₀ ‖ p)."""
    before = reference.detach().log_softmax(-1)
    p0 = before.exp()
    return (p0 * (before - logits.log_softmax(-1)).where(p0 > 0, 0)).sum(-1)


def js_divergence(logits: Tensor, reference: Tensor) -> Tensor:
    """½·KL(p ‖ m) + ½·KL(p₀ ‖ m), where m = (p + p₀)/2. At most ln 2.

    Its derivative by p is ½·log(p/m), so the gradient is exact with the logarithms held constant.
    """
    p, tiny = logits.softmax(-1), torch.finfo(logits.dtype).tiny
    with torch.no_grad():
        p0 = reference.softmax(-1)
        middle = p.lerp(p0, 0.5).clamp_(min=tiny)
        log_ratio, reference_log_ratio = ((q / middle).clamp_(min=tiny).log_() for q in (p, p0))
        constant = reference_log_ratio.mul_(p0).sum(-1)
    return ((p * log_ratio).sum(-1) + constant) / 2
