"""The model that a trial ended with, put together from the run folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.train import Lora
from trainables.modeling.loading.merging import merge_adapter
from trainables.modeling.loading.pretrained import CPU, load_module
from trainables.modeling.trainable_weights import add_adapter
from trainables.runtime.old_weights import find_corruption, first_zeroed_tensor
from trainables.runtime.tensor_files import read_tensors
from trainables.store.built_models import fetch_built_model
from trainables.store.corruption import corrupt_file
from trainables.store.folder import RunFolder
from trainables.store.layout import model_checksums_path
from trainables.store.records import ModelSource


@contextmanager
def fetch_model(folder: RunFolder, source: ModelSource) -> Iterator[ModelSource]:
    """Yield the model under a name that transformers can load.

    A model that this sweep fine-tuned is checked, and downloaded first if the folder is on S3.
    """
    if not source.built_by:
        yield source
        return
    trial = folder.trial(source.built_by)
    with fetch_built_model(folder.files, trial.model) as local:
        model = ModelSource(name=str(local), digest=source.digest, built_by=source.built_by)
        if not folder.files.exists(model_checksums_path(source.built_by)):
            base = folder.cells[trial.record().cell].base
            if base and (corruption := find_corruption(base, model)):
                file, problem = corruption
                raise corrupt_file(folder.files, f"{trial.model}/{file}", problem)
        yield model


class StoredWeights(dict[str, Tensor]):
    """The tensors of a trial's final weights or snapshot. Raises `CorruptFile` if unreadable."""

    def __init__(self, folder: RunFolder, path: str) -> None:
        tensors, self._has_checksum = read_tensors(folder.files, path)
        super().__init__(tensors)
        self._files, self._path = folder.files, path

    def check_against(self, initial: Mapping[str, Tensor]) -> None:
        """Check weights that have no checksum, against those that the trial began with."""
        if not self._has_checksum and (name := first_zeroed_tensor(self, initial)):
            raise corrupt_file(self._files, self._path, f"has zeroed bytes, in {name}")


def load_trained_module(
    original: ModelSource, weights: dict[str, Tensor], lora: Lora | None, device: torch.device = CPU
) -> Any:
    """Load Original and put `weights` in it. With `lora`, the result is a PEFT model."""
    module = load_module(original, device)
    model = add_adapter(module, lora, seed=0) if lora else module
    if isinstance(weights, StoredWeights):
        weights.check_against(module.state_dict())
    result = module.load_state_dict(weights, strict=False)
    if unknown := result.unexpected_keys:
        raise BadInput(f"the method trained weights that the model lacks, such as {unknown[0]}")
    if lacking := [name for name in result.missing_keys if ".lora_" in name]:
        raise BadInput(f"the method kept only part of its adapter, without {lacking[0]}")
    return model


def load_merged_module(
    original: ModelSource, weights: dict[str, Tensor], lora: Lora | None, device: torch.device = CPU
) -> Any:
    """As `load_trained_module`, but always one ordinary model, with any adapter merged."""
    module = load_trained_module(original, weights, lora, device)
    return (merge_adapter(module) if lora else module).eval()
