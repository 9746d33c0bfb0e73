"""Copying what a worker's process prints into the log of the trial that it is running."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from trainables.store.trial_log import TrialLog

_SAVE_SECONDS = 5.0
_current_log: TrialLog | None = None


class _Tee:
    """Stays in place between trials, since a logging handler keeps the stream that it was given."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if isinstance(text, str) and (log := _current_log):
            log.write(text)
        return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def copying_output(log: TrialLog) -> Iterator[None]:
    """Add Python's stdout and stderr to `log`, and save it at the end.

    It is also saved every few seconds, so that a trial which hangs or is killed leaves its output.
    """
    global _current_log
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _Tee):
            setattr(sys, name, _Tee(stream))
    ended = threading.Event()

    def save_periodically() -> None:
        while not ended.wait(_SAVE_SECONDS):
            log.save()

    _current_log = log
    threading.Thread(target=save_periodically, daemon=True).start()
    try:
        yield
    finally:
        _current_log = None
        ended.set()
        log.save()
