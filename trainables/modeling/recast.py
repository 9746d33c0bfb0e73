"""Linear layers that keep no bfloat16 copy of their weights while they train."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def cast_weights_on_demand(module: nn.Module, undo: ExitStack) -> None:
    """Cast each linear layer's weight again in the backward pass, until `undo` closes.

    Autocast alone would keep a copy of the whole model from the forward pass. Results are the same.
    """
    for layer in module.modules():
        if type(layer) is nn.Linear:
            layer.forward = partial(_linear, layer)  # type: ignore[method-assign]
            undo.callback(delattr, layer, "forward")


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    device, weight = inputs.device.type, layer.weight
    if not (torch.is_grad_enabled() and torch.is_autocast_enabled(device)):
        return nn.functional.linear(inputs, weight, layer.bias)
    return _RecastLinear.apply(inputs.to(torch.get_autocast_dtype(device)), weight, layer.bias)


class _RecastLinear(torch.autograd.Function):
    """inputs · weightᵀ + bias in the type of `inputs`, saving the weight and not its cast."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        narrow_bias = None if bias is None else bias.to(inputs.dtype)
        return nn.functional.linear(inputs, weight.to(inputs.dtype), narrow_bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = grad.reshape(-1, grad.shape[-1])
        return (
            grad @ weight.to(grad.dtype) if for_inputs else None,
            rows.T @ inputs.reshape(-1, inputs.shape[-1]) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )
