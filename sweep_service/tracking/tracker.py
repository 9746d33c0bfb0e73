"""Feeding MLflow from a thread of its own, so that an absent server costs training nothing."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Self

import tenacity

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking import store
from sweep_service.tracking.report_artifacts import attach_report, is_safe_to_upload
from trainables.store.folder import RunFolder
from trainables.store.records import History

_POLL_SECONDS = 1
_RETRY_SECONDS = 15
# How long the end of a sweep waits for a store that has stopped answering.
SHUTDOWN_TIMEOUT_SECONDS = 20


def sync(folder: RunFolder, tracking: Tracking) -> int:
    """Send the store what it lacks, and return how many trials that concerned."""
    os.environ.update(store.QUIET_MLFLOW)
    from sweep_service.tracking.run_logger import RunLogger  # MLflow reads its settings on import.

    histories = folder.histories()
    with store.redact_store_errors(tracking.uri):
        logger = RunLogger(folder, tracking)
        sent = sum(map(logger.log_trial, histories.values()))
        logger.finish()
    return sent


class Tracker:
    """A context in which a background thread streams trials to MLflow.

    Pass each trial's new state to `enqueue`, which never blocks. If the store fails, `warn` is
    called and the thread keeps trying. Leaving the context sends the rest, and then the report.
    """

    def __init__(self, folder: RunFolder, tracking: Tracking, warn: Callable[[str], None]) -> None:
        self._folder, self._tracking, self._warn = folder, tracking, warn
        self._histories: dict[str, History] = {}
        self._changed: deque[str] = deque()
        self._closing, self._last_answer_time = threading.Event(), time.monotonic()
        self._is_last_pass = False
        self._thread = threading.Thread(target=self._stream_with_retries, daemon=True)

    def enqueue(self, history: History) -> None:
        self._histories[history.trial.id] = history
        self._changed.append(history.trial.id)

    def __enter__(self) -> Self:
        os.environ.update(store.QUIET_MLFLOW)
        if store.tracking_uri(self._tracking, self._folder):
            self._thread.start()
        else:
            self._warn("A folder on S3 streams to MLflow only with tracking.uri; `sweep ui` works.")
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._last_answer_time = time.monotonic()
        while self._thread.is_alive():
            if time.monotonic() > self._last_answer_time + SHUTDOWN_TIMEOUT_SECONDS:
                self._warn("MLflow is behind (it does not answer); `sweep sync` catches up.")
                break
            self._thread.join(0.5)

    def _stream_with_retries(self) -> None:
        """Whatever a store raises, the sweep goes on. Closing ends a wait for one last attempt."""
        tenacity.Retrying(
            wait=tenacity.wait_fixed(_RETRY_SECONDS),
            sleep=tenacity.sleep_using_event(self._closing),
            stop=lambda _: self._is_last_pass,
            after=self._warn_of_failure,
            retry_error_callback=lambda _: None,
        )(self._stream)

    def _stream(self) -> None:
        from sweep_service.tracking import run_logger  # MLflow reads its settings on import.

        logger = None  # After an outage, a new one asks the store what it has: maybe nothing.
        while not self._is_last_pass:
            self._is_last_pass = self._closing.wait(_POLL_SECONDS)
            with store.redact_store_errors(self._tracking.uri):
                due = [self._changed.popleft() for _ in range(len(self._changed))]
                if not logger:
                    due = list(self._histories.copy())
                    logger = run_logger.RunLogger(self._folder, self._tracking)
                for name in dict.fromkeys(due):
                    logger.log_trial(self._histories[name])
                    self._last_answer_time = time.monotonic()
                if self._is_last_pass:
                    logger.finish()
                    self._last_answer_time = time.monotonic()
        if is_safe_to_upload(self._folder):
            attach_report(self._folder, self._tracking)

    def _warn_of_failure(self, attempt: tenacity.RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        if error and (self._is_last_pass or attempt.attempt_number == 1):
            remedy = "`sweep sync` catches up" if self._is_last_pass else "the sweep goes on"
            self._warn(f"MLflow is behind ({store.describe_error(error)}); {remedy}.")
