"""Whole weights from those that ZeRO stage 3 has divided among the ranks."""

from collections import UserDict
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from trainables.engines.deepspeed_compat import deepspeed
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.precision import matrices, rounded, widen_embeddings


class GatheredWeights(UserDict[str, Tensor]):
    """Gathers each parameter as it is read, so that no rank holds them all.

    All ranks must read the same names in the same order.
    """

    def __getitem__(self, name: str) -> Tensor:
        parameter = self.data[name]
        with deepspeed.zero.GatheredParameters([parameter]):
            return parameter.detach().clone()


def gathered_model(model: LanguageModel) -> LanguageModel:
    """A whole bfloat16 copy of a partitioned model, to score. Every rank must call this.

    Each rank can then score rows of its own, where the partitioned model would have all ranks run
    every row and gather every weight for every token.
    """
    source = model.module
    with torch.device("meta"):
        module = AutoModelForCausalLM.from_config(source.config, dtype=torch.float32)
    narrow = matrices(source)
    weights = GatheredWeights(dict(source.named_parameters()))
    copies: dict[Tensor, Tensor] = {
        parameter: nn.Parameter(rounded(weights[name], parameter in narrow), requires_grad=False)
        for name, parameter in source.named_parameters()
    }
    for named in (source.named_parameters, source.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            layer, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(layer), attribute, copies.get(tensor, tensor))
    module.generation_config = source.generation_config
    widen_embeddings(module, ExitStack())
    whole = LanguageModel(module.eval(), model.chat, None, True, model.fast_paths)
    whole.halvings = model.halvings
    return whole
