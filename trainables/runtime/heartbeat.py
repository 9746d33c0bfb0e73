"""An attempt's signs of life, and its memory."""

import time
from typing import Any

import psutil
import torch
from torch.utils.hooks import RemovableHandle

from trainables.modeling.devices import release_freed_memory
from trainables.store.trial_folder import TrialFolder


class Heartbeat:
    """Tells the driver that an attempt is making progress, and measures its peak memory.

    Every forward pass of a watched model counts as progress, so methods need not report any.
    """

    def __init__(self, trial: TrialFolder, timeout: float, device: torch.device) -> None:
        """The driver ends an attempt that has shown no progress for `timeout` seconds."""
        self._trial, self._timeout, self._on_gpu = trial, timeout, device.type == "cuda"
        self._last_beat, self._resident = time.monotonic(), 0
        torch.cuda.reset_peak_memory_stats() if self._on_gpu else release_freed_memory()

    def watch(self, module: Any) -> RemovableHandle:
        return module.get_input_embeddings().register_forward_pre_hook(self._beat)

    def peak_bytes(self) -> int:
        """On CPU a rank keeps what it frees, so what it holds after a unit is that unit's peak."""
        if self._on_gpu:
            return torch.cuda.max_memory_allocated()
        self._resident = max(self._resident, psutil.Process().memory_info().rss)
        return self._resident

    def _beat(self, *_: object) -> None:
        """Write at most ten heartbeats in each timeout."""
        if time.monotonic() > self._last_beat + self._timeout / 10:
            self._last_beat = time.monotonic()
            self._trial.write_heartbeat()
