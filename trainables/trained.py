"""The model that a trial ended with, put together from the run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.train import Lora
from trainables.checked_weights import StoredWeights, built_model
from trainables.modeling.loading import load_module
from trainables.modeling.merging import merged
from trainables.modeling.trainable_weights import add_adapter
from trainables.store.folder import RunFolder
from trainables.store.records import Source


@contextmanager
def fetched(folder: RunFolder, source: Source) -> Iterator[Source]:
    """The model under a name that transformers can load, also if this sweep built it."""
    if not source.built_by:
        yield source
        return
    with built_model(folder, source) as local:
        yield local


def stored_weights(folder: RunFolder, path: str) -> dict[str, Tensor]:
    return StoredWeights(folder, path)


def trained_module(original: Source, weights: dict[str, Tensor], lora: Lora | None) -> Any:
    """Original with `weights` in it; with `lora`, wrapped as a PEFT model."""
    module = load_module(original)
    whole = add_adapter(module, lora, seed=0) if lora else module
    if isinstance(weights, StoredWeights):
        weights.check_against(module.state_dict())
    found = module.load_state_dict(weights, strict=False)
    if unknown := found.unexpected_keys:
        raise BadInput(f"the method trained weights that the model lacks, such as {unknown[0]}")
    if lacking := [name for name in found.missing_keys if ".lora_" in name]:
        raise BadInput(f"the method kept only part of its adapter, without {lacking[0]}")
    return whole


def merged_module(original: Source, weights: dict[str, Tensor], lora: Lora | None) -> Any:
    """The same as one ordinary model, with any adapter merged."""
    module = trained_module(original, weights, lora)
    return (merged(module) if lora else module).eval()
