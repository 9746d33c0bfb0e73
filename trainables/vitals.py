"""An attempt's signs of life, and its memory."""

import time
from typing import Any

import psutil
import torch
from torch.utils.hooks import RemovableHandle

from trainables.modeling.devices import release_freed_memory
from trainables.store.trial_folder import TrialFolder


class Vitals:
    def __init__(self, trial: TrialFolder, patience: float, device: torch.device) -> None:
        """The driver ends an attempt that has shown no progress for `patience` seconds."""
        self._trial, self._patience, self._on_gpu = trial, patience, device.type == "cuda"
        self._beaten, self._resident = time.monotonic(), 0
        torch.cuda.reset_peak_memory_stats() if self._on_gpu else release_freed_memory()

    def watching(self, module: Any) -> RemovableHandle:
        return module.get_input_embeddings().register_forward_pre_hook(self._beat)

    def peak_bytes(self) -> int:
        """On CPU a rank keeps what it frees, so what it holds after a unit is that unit's peak."""
        if self._on_gpu:
            return torch.cuda.max_memory_allocated()
        self._resident = max(self._resident, psutil.Process().memory_info().rss)
        return self._resident

    def _beat(self, *_: object) -> None:
        """Every forward pass is a sign of progress; a few in each `stall_minutes` are passed on."""
        if time.monotonic() > self._beaten + self._patience / 10:
            self._beaten = time.monotonic()
            self._trial.beat()
