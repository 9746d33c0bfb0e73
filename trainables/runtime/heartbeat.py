"""An attempt's signs of life, and its memory."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from huggingface_hub import constants
from torch.utils.hooks import RemovableHandle

from trainables.modeling.devices import release_freed_memory
from trainables.store.records import Step
from trainables.store.trial_folder import TrialFolder

_BEATS_PER_TIMEOUT = 10


class Heartbeat:
    """Tells the driver that an attempt is making progress, and measures its peak memory.

    Progress is a forward pass of a watched model, a download from the hub that grows, or moving
    weights to or from the run folder. So methods need not report any.
    """

    def __init__(self, trial: TrialFolder, timeout: float, device: torch.device) -> None:
        """The driver ends an attempt that has shown no progress for `timeout` seconds."""
        self._trial, self._interval = trial, timeout / _BEATS_PER_TIMEOUT
        self._last_beat, self._resident = time.monotonic(), 0
        self._on_gpu, self._is_transferring = device.type == "cuda", False
        torch.cuda.reset_peak_memory_stats() if self._on_gpu else release_freed_memory()

    def follow(self, steps: Generator[Step, None, None]) -> Generator[Step, None, None]:
        """The same steps. While one is being made, a thread watches for downloads and transfers."""
        with closing(steps):
            while True:
                watcher = threading.Thread(
                    target=self._watch_files, args=[done := threading.Event()]
                )
                watcher.start()
                try:
                    step = next(steps, None)
                finally:
                    done.set()
                    watcher.join()
                if step is None:
                    return
                yield step

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """For reading or writing the run folder, never for waiting on another rank.

        A store that hangs still shows, since the heartbeat is written to it too.
        """
        self._is_transferring = True
        try:
            yield
        finally:
            self._is_transferring = False

    def watch(self, module: Any) -> RemovableHandle:
        return module.get_input_embeddings().register_forward_pre_hook(self._beat)

    def peak_bytes(self) -> int:
        """On CPU a rank keeps what it frees, so what it holds after a unit is that unit's peak."""
        if self._on_gpu:
            return torch.cuda.max_memory_allocated()
        self._resident = max(self._resident, psutil.Process().memory_info().rss)
        return self._resident

    def _watch_files(self, done: threading.Event) -> None:
        downloaded = 0
        while not done.wait(self._interval):
            with suppress(OSError):  # The attempt's own next write will meet the same error.
                before, downloaded = downloaded, _downloading_blocks()
                if self._is_transferring or downloaded != before:
                    self._beat()

    def _beat(self, *_: object) -> None:
        if time.monotonic() > self._last_beat + self._interval:
            self._last_beat = time.monotonic()
            self._trial.write_heartbeat()


def _downloading_blocks() -> int:
    """The size of this machine's unfinished downloads. A rank may be waiting for another's."""
    files = Path(constants.HF_HUB_CACHE).glob("*/blobs/*.incomplete")
    return sum(file.stat().st_blocks for file in files)
