"""Kept weights and built models, checked before a model is made of them.

Those of formats 1 and 2 have no checksum. But training leaves no block of zeros where the weights
that it began with had none, and a failed disk or copy does.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.modeling.loading import load_module, load_tokenizer
from trainables.saving import read_tensors, zeroed_blocks
from trainables.store.built_models import fetched_model
from trainables.store.damage import damaged
from trainables.store.folder import RunFolder
from trainables.store.layout import model_checksums
from trainables.store.records import Source


class StoredWeights(dict[str, Tensor]):
    """The tensors of a trial's weights or snapshot. Raises `Damaged` if they cannot be read."""

    def __init__(self, folder: RunFolder, path: str) -> None:
        tensors, self._is_verified = read_tensors(folder.files, path)
        super().__init__(tensors)
        self._files, self._path = folder.files, path

    def check_against(self, start: Mapping[str, Tensor]) -> None:
        """`start` is what the trial began with."""
        if not self._is_verified and (name := _first_zeroed(self, start)):
            raise damaged(self._files, self._path, f"has zeroed bytes, in {name}")


@contextmanager
def built_model(folder: RunFolder, source: Source) -> Iterator[Source]:
    """A model that this sweep fine-tuned, under a local name that transformers can load."""
    assert source.built_by
    path = folder.trial(source.built_by).model
    with fetched_model(folder.files, path) as local:
        found = Source(name=str(local), digest=source.digest, built_by=source.built_by)
        if not folder.files.exists(model_checksums(source.built_by)):
            base = folder.cells[folder.trial(source.built_by).record().cell].base
            if base and (loss := _lost_since(base, found)):
                raise damaged(folder.files, f"{path}/{loss[0]}", loss[1])
        yield found


def _lost_since(base: Source, built: Source) -> tuple[str, str] | None:
    """A file of `built` that lacks what its base has, and how; as far as the base is at hand."""
    with suppress(BadInput, OSError):
        start, own = (load_tokenizer(each).chat_template or "" for each in (base, built))
        if isinstance(start, str) and own != start and start.startswith(own):
            return "chat_template.jinja", "is missing or cut short"
        if file := _file_with_zeros(Path(built.name)):
            weights, before = (load_module(each).state_dict() for each in (built, base))
            if name := _first_zeroed(weights, before):
                return file, f"has zeroed bytes, in {name}"
    return None


def _first_zeroed(weights: Mapping[str, Tensor], start: Mapping[str, Tensor]) -> str | None:
    for name, tensor in weights.items():
        if name in start and start[name].shape == tensor.shape:
            zeroed = zeroed_blocks(tensor)
            if zeroed.any() and (zeroed & ~zeroed_blocks(start[name].to(tensor))).any():
                return name
    return None


def _file_with_zeros(model: Path) -> str | None:
    for file in sorted(model.glob("model*.safetensors")):
        is_ours = re.fullmatch(r"model(-\d+-of-\d+)?", file.stem)
        if is_ours and any(zeroed_blocks(each).any() for each in load_file(file).values()):
            return file.name
    return None
