"""GeN's learning rate (arXiv 2407.02772): the minimum of a parabola along the step just taken.

The step itself shows the optimizer's direction, so no probe ever calls the optimizer.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor


@torch.no_grad()
def line_minimiser(
    parameters: Sequence[Tensor],
    before: Sequence[Tensor],
    lr: float,
    spacing: float,
    loss: Callable[[], float],
) -> float | None:
    """η* = B/A of L(w − xd) = L₀ − Bx + Ax²/2, fitted at x = −spacing, 0 and spacing.

    `before` is w, and `parameters` hold w − lr·d, as they do again on return. None unless the
    parabola is convex and falls along the step.
    """
    after, losses = [parameter.clone() for parameter in parameters], []
    try:
        for fraction in (-spacing / lr, 0.0, spacing / lr):
            for parameter, start, end in zip(parameters, before, after, strict=True):
                parameter.copy_(start.lerp(end, fraction))
            losses.append(loss())
    finally:
        for parameter, end in zip(parameters, after, strict=True):
            parameter.copy_(end)
    behind, here, ahead = losses
    curvature, slope = (ahead + behind - 2 * here) / spacing**2, (behind - ahead) / (2 * spacing)
    return slope / curvature if math.isfinite(sum(losses)) and min(curvature, slope) > 0 else None


def next_rate(lr: float, minimiser: float | None, bounds: tuple[float, float]) -> float:
    """0.9η + 0.1·clip(η*, η/2, 2η). A rate that began outside `bounds` may only approach them."""
    if minimiser is None:
        return lr
    smoothed = 0.9 * lr + 0.1 * min(max(minimiser, lr / 2), 2 * lr)
    return min(max(smoothed, min(bounds[0], lr)), max(bounds[1], lr))
