"""Detecting corruption in the weights and models of formats 1 and 2, which have no checksums.

Training leaves no block of zeros where the initial weights had none. A failed disk or copy does.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.runtime.tensor_files import tensor_bytes
from trainables.store.records import ModelSource

_BLOCK_BYTES = 256


def find_corruption(base: ModelSource, built: ModelSource) -> tuple[str, str] | None:
    """A corrupt file of `built` and what is wrong with it, if `base` is at hand to compare with."""
    with suppress(BadInput, OSError):
        expected, actual = (load_tokenizer(source).chat_template or "" for source in (base, built))
        if isinstance(expected, str) and actual != expected and expected.startswith(actual):
            return "chat_template.jinja", "is missing or cut short"
        if file := _file_with_zeros(Path(built.name)):
            weights, before = (load_module(source).state_dict() for source in (built, base))
            if name := first_zeroed_tensor(weights, before):
                return file, f"has zeroed bytes, in {name}"
    return None


def first_zeroed_tensor(weights: Mapping[str, Tensor], initial: Mapping[str, Tensor]) -> str | None:
    for name, tensor in weights.items():
        if name in initial and initial[name].shape == tensor.shape:
            zeroed = zeroed_blocks(tensor)
            if zeroed.any() and (zeroed & ~zeroed_blocks(initial[name].to(tensor))).any():
                return name
    return None


def _file_with_zeros(model: Path) -> str | None:
    for file in sorted(model.glob("model*.safetensors")):
        is_ours = re.fullmatch(r"model(-\d+-of-\d+)?", file.stem)
        if is_ours and any(zeroed_blocks(tensor).any() for tensor in load_file(file).values()):
            return file.name
    return None


def zeroed_blocks(tensor: Tensor) -> Tensor:
    """For each block of its bytes, whether all are zero: what a failed disk or copy leaves."""
    content = tensor_bytes(tensor)
    whole = content[: len(content) // _BLOCK_BYTES * _BLOCK_BYTES]
    return whole.view(-1, _BLOCK_BYTES).amax(1) == 0
