"""Saving a trial's training state, and finding the latest that can be resumed from."""

import torch

from trainables.distributed import World
from trainables.method import State
from trainables.runtime.old_weights import zeroed_blocks
from trainables.runtime.tensor_files import read_tensors, save_tensors
from trainables.store.archives import is_valid_zip
from trainables.store.corruption import CorruptFile
from trainables.store.files.base import Files
from trainables.store.records import Checkpoint
from trainables.store.trial_folder import TrialFolder


class Checkpointer:
    """Saves and loads one trial's checkpoints. Every rank has one, and all call it together.

    Rank 0 writes the weights, and each rank its own share of the state. A commit record is written
    last, so a checkpoint that was interrupted is never read. A checkpoint loads only with the same
    number of ranks and the same ZeRO stage.
    """

    def __init__(self, files: Files, trial: TrialFolder, world: World, zero_stage: int) -> None:
        self._files, self._trial, self._world = files, trial, world
        self._sharding = f"{world.size} ranks, ZeRO {zero_stage}"

    def save(self, done: int, attempt: int, state: State) -> None:
        name, rank = f"checkpoints/{done:06}-{attempt}", self._world.rank
        root = self._trial.path(name)
        with self._files.staging(f"{root}/rank{rank}.pt") as draft, draft.open("wb") as file:
            torch.save(state.rank_state, file)
        if rank == 0:
            save_tensors(self._files, f"{root}/weights.safetensors", state.weights)
        self._world.gather(None)  # Every rank's file must exist before the commit does.
        if rank == 0:
            self._trial.commit(Checkpoint(done=done, files=name, sharding=self._sharding))

    def latest(self) -> State | None:
        """The state of the latest checkpoint.

        None if there is none, or if any rank finds it corrupt: starting over gives the same result.
        """
        checkpoint = self._trial.checkpoint()
        fits = checkpoint and checkpoint.sharding == self._sharding
        state = self._read(self._trial.path(checkpoint.files)) if checkpoint and fits else None
        return state if all(self._world.gather(state is not None)) else None

    def _read(self, root: str) -> State | None:
        try:
            weights, has_checksum = read_tensors(self._files, f"{root}/weights.safetensors")
        except CorruptFile:
            return None
        if not has_checksum and any(zeroed_blocks(tensor).any() for tensor in weights.values()):
            return None
        with self._files.fetch(f"{root}/rank{self._world.rank}.pt") as path:
            if not is_valid_zip(path):
                return None
            return State(weights, torch.load(path, "cpu", weights_only=True))
