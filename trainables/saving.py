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


def save_model(files: Files, path: str, model: LanguageModel, weights: dict[str, Tensor]) -> None:
    """Write an ordinary Hugging Face folder. `weights` are whole where the model's may not be."""
    module = model.module
    names = {parameter: name for name, parameter in module.named_parameters()}
    tied = {n: weights[names[p]] for n, p in module.named_parameters(remove_duplicate=False)}
    files.remove(path)
    with files.staged(path) as draft:
        module.save_pretrained(draft, state_dict=module.state_dict() | tied)
        model.chat.tokenizer.save_pretrained(draft)


def save_checkpoint(
    files: Files, trial: TrialFolder, world: World, done: int, attempt: int, state: State
) -> None:
    checkpoint = Checkpoint(done=done, files=f"checkpoints/{done:06}-{attempt}", ranks=world.size)
    root = trial.path(checkpoint.files)
    with files.staged(f"{root}/rank{world.rank}.pt") as draft, draft.open("wb") as file:
        torch.save(state.rank_state, file)
    if world.rank == 0:
        save_tensors(files, f"{root}/weights.safetensors", state.weights)
    world.gather(None)  # Every rank's file must exist before the commit does.
    if world.rank == 0:
        trial.commit(checkpoint)


def load_checkpoint(files: Files, trial: TrialFolder, world: World) -> State | None:
    """The latest checkpoint, unless its state is sharded for another number of ranks."""
    checkpoint = trial.checkpoint()
    if checkpoint is None or checkpoint.ranks != world.size:
        return None
    root = trial.path(checkpoint.files)
    own = torch.load(files.local(f"{root}/rank{world.rank}.pt"), "cpu", weights_only=True)
    return State(load_file(files.local(f"{root}/weights.safetensors")), own)


def cached(files: Files, key: Any, compute: Callable[[], Tensor]) -> Tensor:
    """A tensor that all trials share, mapped from its file so that ranks share its memory too."""
    path = f"cache/{digest(key)}.safetensors"
    if not files.exists(path):
        save_tensors(files, path, {"values": compute()})
    return load_file(files.local(path))["values"]
