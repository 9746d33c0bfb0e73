"""Tensors in the run folder: checkpoints, final weights, reference models and cached values."""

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
from trainables.engines.world import World
from trainables.method import State
from trainables.modeling.language_model import LanguageModel
from trainables.store.built_models import record_model
from trainables.store.checksums import CHECKSUM, is_whole_zip
from trainables.store.damage import CHANGED, MISSING, Damaged, damaged
from trainables.store.files import Files
from trainables.store.hashing import digest
from trainables.store.layout import CACHE
from trainables.store.records import Checkpoint
from trainables.store.trial_folder import TrialFolder

_BLOCK_BYTES = 256


def save_tensors(files: Files, path: str, tensors: dict[str, Tensor]) -> None:
    """Write a safetensors file, with a checksum in its header."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with files.staged(path) as draft:
        save_file(tensors, draft, {CHECKSUM: _checksum(path, tensors)})


def load_tensors(files: Files, path: str) -> dict[str, Tensor]:
    """Raises `Damaged` if the file is missing or changed."""
    return read_tensors(files, path)[0]


def read_tensors(files: Files, path: str) -> tuple[dict[str, Tensor], bool]:
    """The tensors, and whether they had a checksum, which those of formats 1 and 2 have not."""
    try:
        with files.fetched(path) as local, safe_open(local, "pt") as file:
            stored = (file.metadata() or {}).get(CHECKSUM)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (FileNotFoundError, PermissionError):
        if files.exists(path):  # Formats 1 and 2 kept weights for their owner alone.
            raise BadInput(
                f"{files.full(path)} may not be read; its owner can `chmod` it"
            ) from None
        raise damaged(files, path, MISSING) from None
    except SafetensorError:
        raise damaged(files, path, CHANGED) from None
    if stored and stored != _checksum(path, tensors):
        raise damaged(files, path, CHANGED)
    return tensors, bool(stored)


def save_model(files: Files, path: str, model: LanguageModel, weights: dict[str, Tensor]) -> None:
    """Write an ordinary Hugging Face folder. `weights` are whole where the model's may not be."""
    module = model.module
    names = {parameter: name for name, parameter in module.named_parameters()}
    tied = {n: weights[names[p]] for n, p in module.named_parameters(remove_duplicate=False)}
    # What is there already may hold a user's files, beside those of an attempt that was killed.
    place = f"{path}/.{uuid.uuid4().hex}" if files.exists(path) else path
    with files.staged(place) as draft:
        module.save_pretrained(draft, state_dict=module.state_dict() | tied)
        model.chat.tokenizer.save_pretrained(draft)
        record_model(files, path, draft)
    for name in files.sizes(place) if place != path else ():
        files.move(name, path + name.removeprefix(place))
    files.discard({place} - {path})


class Checkpoints:
    """One rank's view of a trial's checkpoints."""

    def __init__(self, files: Files, trial: TrialFolder, world: World, zero_stage: int) -> None:
        self._files, self._trial, self._world = files, trial, world
        self._sharding = f"{world.size} ranks, ZeRO {zero_stage}"

    def save(self, done: int, attempt: int, state: State) -> None:
        name, rank = f"checkpoints/{done:06}-{attempt}", self._world.rank
        root = self._trial.path(name)
        with self._files.staged(f"{root}/rank{rank}.pt") as draft, draft.open("wb") as file:
            torch.save(state.rank_state, file)
        if rank == 0:
            save_tensors(self._files, f"{root}/weights.safetensors", state.weights)
        self._world.gather(None)  # Every rank's file must exist before the commit does.
        if rank == 0:
            self._trial.commit(Checkpoint(done=done, files=name, sharding=self._sharding))

    def latest(self) -> State | None:
        """None also if any rank finds it damaged, since starting over gives the same result."""
        checkpoint = self._trial.checkpoint()
        fits = checkpoint and checkpoint.sharding == self._sharding
        state = self._read(self._trial.path(checkpoint.files)) if checkpoint and fits else None
        return state if all(self._world.gather(state is not None)) else None

    def _read(self, root: str) -> State | None:
        try:
            weights, is_verified = read_tensors(self._files, f"{root}/weights.safetensors")
        except Damaged:
            return None
        if not is_verified and any(zeroed_blocks(each).any() for each in weights.values()):
            return None
        with self._files.fetched(f"{root}/rank{self._world.rank}.pt") as path:
            if not is_whole_zip(path):
                return None
            return State(weights, torch.load(path, "cpu", weights_only=True))


def cached(files: Files, patience: float, key: Any, compute: Callable[[], Tensor]) -> Tensor:
    """A tensor that all trials share, mapped from its file so that ranks share its memory too.

    Where another trial is computing it, this one waits for up to `patience` seconds. A file that
    fails its checksum, or has none, is computed again.
    """
    path = f"{CACHE}/{digest(key)}.safetensors"

    def stored() -> Tensor | None:
        with suppress(Damaged):
            tensors, is_verified = read_tensors(files, path)
            return tensors["values"] if is_verified else None
        return None

    if (values := stored()) is not None:
        return values
    with files.locked(path, patience):
        if (values := stored()) is not None:
            return values
        save_tensors(files, path, {"values": compute()})
    return load_tensors(files, path)["values"]


def zeroed_blocks(tensor: Tensor) -> Tensor:
    """For each block of its bytes, whether all are zero: what a failed disk or copy leaves."""
    content = _bytes(tensor)
    whole = content[: len(content) // _BLOCK_BYTES * _BLOCK_BYTES]
    return whole.view(-1, _BLOCK_BYTES).amax(1) == 0


def _checksum(path: str, tensors: dict[str, Tensor]) -> str:
    total = hashlib.sha256(path.encode())
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        total.update(_bytes(tensor).numpy().data)
    return total.hexdigest()


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten().view(torch.uint8)
