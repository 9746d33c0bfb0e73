"""Tensors in the run folder: final weights, reference models and cached values."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.modeling.language_model import LanguageModel
from trainables.store.built_models import record_model
from trainables.store.checksums import CHECKSUM
from trainables.store.corruption import CHANGED, MISSING, CorruptFile, corrupt_file
from trainables.store.files.base import Files
from trainables.store.hashing import digest
from trainables.store.layout import CACHE


def save_tensors(
    files: Files, path: str, tensors: dict[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    """Write a safetensors file, with a checksum and any `notes` in its header."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with files.staging(path) as draft:
        save_file(tensors, draft, (notes or {}) | {CHECKSUM: _checksum(path, tensors)})


def read_tensors(files: Files, path: str) -> tuple[dict[str, Tensor], bool]:
    """The tensors, and whether they had a checksum, which those of formats 1 and 2 lack.

    Raises `CorruptFile` if the file is missing or changed.
    """
    tensors, header = _read(files, path)
    return tensors, bool(header.get(CHECKSUM))


def read_notes(files: Files, path: str) -> dict[str, str]:
    """The header of a file, once its tensors have been checked."""
    return _read(files, path)[1]


def _read(files: Files, path: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with files.fetch(path) as local, safe_open(local, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (FileNotFoundError, PermissionError):
        if files.exists(path):  # Formats 1 and 2 made weights readable only by their owner.
            raise BadInput(
                f"{files.full_path(path)} may not be read; its owner can `chmod` it"
            ) from None
        raise corrupt_file(files, path, MISSING) from None
    except SafetensorError:
        raise corrupt_file(files, path, CHANGED) from None
    if (stored := header.get(CHECKSUM)) and stored != _checksum(path, tensors):
        raise corrupt_file(files, path, CHANGED)
    return tensors, header


def save_model(files: Files, path: str, model: LanguageModel, weights: dict[str, Tensor]) -> None:
    """Write an ordinary Hugging Face folder.

    `weights` are the full tensors, of which the module may hold only a ZeRO 3 shard.
    """
    module = model.module
    names = {parameter: name for name, parameter in module.named_parameters()}
    tied = {n: weights[names[p]] for n, p in module.named_parameters(remove_duplicate=False)}
    # What is there already may hold a user's files, beside those of an attempt that was killed.
    staging = f"{path}/.{uuid.uuid4().hex}" if files.exists(path) else path
    with files.staging(staging) as draft:
        module.save_pretrained(draft, state_dict=module.state_dict() | tied)
        model.chat.tokenizer.save_pretrained(draft)
        record_model(files, path, draft)
    for name in files.sizes(staging) if staging != path else ():
        files.move(name, path + name.removeprefix(staging))
    files.discard({staging} - {path})


def cached_tensor(
    files: Files,
    timeout: float,
    key: Any,
    compute: Callable[[], Tensor],
    notes: dict[str, str] | None = None,
) -> Tensor:
    """A tensor that all trials share, mapped from its file so that ranks share its memory too.

    Where another trial is computing it, this one waits for up to `timeout` seconds. A file that
    fails its checksum, or has none, is computed again.
    """
    path = f"{CACHE}/{digest(key)}.safetensors"

    def stored() -> Tensor | None:
        with suppress(CorruptFile):
            tensors, has_checksum = read_tensors(files, path)
            return tensors["values"] if has_checksum else None
        return None

    if (values := stored()) is not None:
        return values
    with files.lock(path, timeout):
        if (values := stored()) is not None:
            return values
        save_tensors(files, path, {"values": compute()}, notes)
    return read_tensors(files, path)[0]["values"]


def _checksum(path: str, tensors: dict[str, Tensor]) -> str:
    total = hashlib.sha256(path.encode())
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        total.update(tensor_bytes(tensor).numpy().data)
    return total.hexdigest()


def tensor_bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten().view(torch.uint8)
