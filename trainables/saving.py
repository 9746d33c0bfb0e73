"""Tensors in the run folder: checkpoints, final weights, reference models and cached values."""

from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from trainables.engines.world import World
from trainables.method import State
from trainables.modeling.language_model import LanguageModel
from trainables.store.files import Files
from trainables.store.folder import TrialFolder
from trainables.store.hashing import digest
from trainables.store.records import Checkpoint


def save_tensors(files: Files, path: str, tensors: dict[str, Tensor]) -> None:
    with files.staged(path) as draft:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft)


def load_tensors(files: Files, path: str) -> dict[str, Tensor]:
    with files.fetched(path) as local:
        return load_file(local)


def save_model(files: Files, path: str, model: LanguageModel, weights: dict[str, Tensor]) -> None:
    """Write an ordinary Hugging Face folder. `weights` are whole where the model's may not be."""
    module = model.module
    names = {parameter: name for name, parameter in module.named_parameters()}
    tied = {n: weights[names[p]] for n, p in module.named_parameters(remove_duplicate=False)}
    files.remove(path)
    with files.staged(path) as draft:
        module.save_pretrained(draft, state_dict=module.state_dict() | tied)
        model.chat.tokenizer.save_pretrained(draft)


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
        checkpoint = self._trial.checkpoint()
        if checkpoint is None or checkpoint.sharding != self._sharding:
            return None
        root = self._trial.path(checkpoint.files)
        names = ["weights.safetensors", *(f"rank{rank}.pt" for rank in range(self._world.size))]
        if not all(self._files.exists(f"{root}/{name}") for name in names):
            return None  # Somebody has deleted them, and starting over gives the same result.
        with self._files.fetched(f"{root}/rank{self._world.rank}.pt") as path:
            own = torch.load(path, "cpu", weights_only=True)
        return State(load_tensors(self._files, f"{root}/weights.safetensors"), own)


def cached(files: Files, patience: float, key: Any, compute: Callable[[], Tensor]) -> Tensor:
    """A tensor that all trials share, mapped from its file so that ranks share its memory too.

    Where another trial is computing it, this one waits for up to `patience` seconds.
    """
    path = f"cache/{digest(key)}.safetensors"
    with files.locked(path, patience):
        if not files.exists(path):
            save_tensors(files, path, {"values": compute()})
    return load_tensors(files, path)["values"]
