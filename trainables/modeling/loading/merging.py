"""Merging a LoRA adapter into the weights that it sits on."""

from collections import Counter
from typing import Any

from torch import nn

from trainables.modeling.transformers_compat import forget_tied_weights


def merge_adapter(adapted: Any) -> Any:
    """The plain model that computes what the PEFT model `adapted` does. Changes it in place.

    A head that is tied to the embeddings shares one matrix with them, while an adapter acts on
    one of the two alone. Adding it to that matrix would change both, so they are untied first.
    """
    module = adapted.get_base_model()
    shared = adapted_tied_layers(module)
    for layer in shared:
        layer.weight = nn.Parameter(layer.weight.detach().clone())
    if shared:
        forget_tied_weights(module)
    return adapted.merge_and_unload()


def adapted_tied_layers(module: Any) -> list[Any]:
    """The layers under an adapter whose matrix another layer uses too."""
    owners = Counter(p for part in module.modules() for p in part.parameters(recurse=False))
    layers = (part.base_layer for part in module.modules() if hasattr(part, "base_layer"))
    return [layer for layer in layers if owners[getattr(layer, "weight", None)] > 1]
