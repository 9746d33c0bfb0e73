"""Feeding MLflow from a thread of its own, so that an absent server costs training nothing."""

import os
import threading
from collections.abc import Callable
from typing import Self

from sweep_service.tracking.address import QUIET_MLFLOW, without_password
from trainables.store.folder import RunFolder
from trainables.store.records import History

_PAUSE_SECONDS = 1
_RETRY_SECONDS = 15


class Tracker:
    def __init__(
        self, folder: RunFolder, uri: str, experiment: str, warn: Callable[[str], None]
    ) -> None:
        self._folder, self._uri, self._experiment, self._warn = folder, uri, experiment, warn
        self._changed: dict[str, History] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def notice(self, history: History) -> None:
        with self._lock:
            self._changed[history.trial.id] = history

    def __enter__(self) -> Self:
        os.environ.update(QUIET_MLFLOW)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        from sweep_service.tracking.mirror import Mirror  # MLflow reads its settings on import.

        mirror, warned, closing = None, False, False
        while not closing:
            closing = self._closing.wait(
                _RETRY_SECONDS if warned and not mirror else _PAUSE_SECONDS
            )
            with self._lock:
                batch, self._changed = self._changed, {}
            try:
                mirror = mirror or Mirror(self._folder, self._uri, self._experiment)
                for history in batch.values():
                    mirror.show(history)
                if closing:
                    mirror.conclude()
            # Whatever a tracking store raises, the sweep must go on.
            except Exception as error:
                with self._lock:
                    mirror, self._changed = None, batch | self._changed
                if closing or not warned:
                    cause = without_password(str(error)).partition("\n")[0][:200]
                    remedy = "run the same command again" if closing else "the sweep goes on"
                    self._warn(f"MLflow is behind ({cause}); {remedy}, and it catches up.")
                warned = True
