"""Saving a trial's training state, and finding the latest that can be resumed from."""

from collections.abc import Mapping
from contextlib import suppress

import torch
from torch import Tensor

from trainables.distributed import World
from trainables.method import State
from trainables.runtime.heartbeat import Heartbeat
from trainables.runtime.old_weights import zeroed_blocks
from trainables.runtime.tensor_files import read_tensors, save_tensors
from trainables.store.archives import is_valid_zip
from trainables.store.corruption import CorruptFile
from trainables.store.files.base import Files
from trainables.store.records import Checkpoint
from trainables.store.trial_folder import TrialFolder


class Checkpointer:
    """Saves and loads one trial's checkpoints. Every rank has one, and all call it together.

    Each rank writes a share of the weights, and its own state. A commit record is written last, so
    a checkpoint that was interrupted is never read. A checkpoint loads only with the same number of
    ranks and the same ZeRO stage.
    """

    def __init__(
        self, files: Files, trial: TrialFolder, world: World, zero_stage: int, heartbeat: Heartbeat
    ) -> None:
        self._files, self._trial, self._world, self._heartbeat = files, trial, world, heartbeat
        self._sharding = f"{world.size} ranks, ZeRO {zero_stage}"

    def save(self, done: int, attempt: int, state: State) -> None:
        name, rank = f"checkpoints/{done:06}-{attempt}", self._world.rank
        root, share = self._trial.path(name), self._share_of(state.weights)
        with self._heartbeat.transferring():
            with self._files.staging(f"{root}/rank{rank}.pt") as draft, draft.open("wb") as file:
                torch.save(state.rank_state, file)
            save_tensors(self._files, _weights_path(root, rank), share)
        self._world.gather(None)  # Every rank's files must exist before the commit does.
        if rank == 0:
            count = self._world.size
            self._trial.commit(
                Checkpoint(done=done, files=name, sharding=self._sharding, weight_files=count)
            )

    def latest(self) -> State | None:
        """The state of the latest checkpoint.

        None if there is none, or if any rank finds it corrupt: starting over gives the same result.
        """
        checkpoint, state = self._trial.checkpoint(), None
        if checkpoint and checkpoint.sharding == self._sharding:
            with self._heartbeat.transferring(), suppress(CorruptFile):
                state = self._read(checkpoint)
        return state if all(self._world.gather(state is not None)) else None

    def _share_of(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Each tensor goes to the rank that has least so far. Reading it may take all ranks."""
        loads, share = [0] * self._world.size, {}
        for name, tensor in weights.items():
            loads[writer := loads.index(min(loads))] += tensor.numel()
            if writer == self._world.rank:
                share[name] = tensor.detach().cpu()
        return share

    def _read(self, checkpoint: Checkpoint) -> State | None:
        """The weights stay mapped from their files, so a node's ranks share that memory."""
        root = self._trial.path(checkpoint.files)
        weights: dict[str, Tensor] = {}
        for rank in range(checkpoint.weight_files):
            share, has_checksum = read_tensors(self._files, _weights_path(root, rank))
            if not has_checksum and any(zeroed_blocks(tensor).any() for tensor in share.values()):
                return None
            weights |= share
        with self._files.fetch(f"{root}/rank{self._world.rank}.pt") as path:
            if not is_valid_zip(path):
                return None
            return State(weights, torch.load(path, "cpu", weights_only=True))


def _weights_path(root: str, rank: int) -> str:
    return f"{root}/weights{rank or ''}.safetensors"
