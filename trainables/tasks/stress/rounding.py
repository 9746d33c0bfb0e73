"""Round-to-nearest quantization of a model's linear weights, in plain torch."""

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import is_transposed


def quantize(weight: Tensor, bits: int, group_size: int) -> tuple[Tensor, Tensor]:
    """Each weight's level (int8) and its rounded value, both shaped as `weight` (..., inputs).

    In each group along the inputs, Δ = max|w| / (2^(bits − 1) − 1), the level is round(w / Δ), and
    the value is Δ times the level. The last group may be shorter.
    """
    inputs = weight.shape[-1]
    size = min(group_size, inputs)
    groups = nn.functional.pad(weight.float(), (0, -inputs % size)).unflatten(-1, (-1, size))
    step = groups.abs().amax(-1, keepdim=True) / (2 ** (bits - 1) - 1)
    levels = (groups / step.clamp_min(torch.finfo(step.dtype).tiny)).round()
    return levels.flatten(-2)[..., :inputs].char(), (levels * step).flatten(-2)[..., :inputs]


def linear_weights(model: LanguageModel) -> dict[str, Tensor]:
    """Views of the blocks' linear weights, by name, with the inputs along the last dimension.

    They include the experts of a mixture, which transformers stacks in one tensor.
    """
    weights = {}
    for name, weight in model.blocks.named_parameters():
        path, _, leaf = name.rpartition(".")
        layer = model.blocks.get_submodule(path)
        is_linear = leaf == "weight" and isinstance(layer, nn.Linear | Conv1D)
        are_experts = weight.ndim == 3 and min(weight.shape) > 1 and type(layer) is not nn.Conv1d
        if is_linear or are_experts:
            weights[name] = weight.detach().mT if is_transposed(layer) else weight.detach()
    return weights
