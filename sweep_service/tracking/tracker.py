"""Feeding MLflow from a thread of its own, so that an absent server costs training nothing."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Self

import tenacity

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking import store
from sweep_service.tracking.report_artifacts import attach_report, is_safe_to_upload
from sweep_service.tracking.summary import Summary
from trainables.store.folder import RunFolder
from trainables.store.records import History

if TYPE_CHECKING:
    from sweep_service.tracking.run_logger import RunLogger

_POLL_SECONDS = 1
# A summary costs more as trials accumulate. So the wait for the next is at least this many times
# the CPU time of the last, and summaries take a fixed share of the driver's time at most.
_SUMMARY_SECONDS, _SUMMARY_WAIT_FACTOR = 10, 50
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
        logger.finish(Summary.of(folder, histories))
    return sent


class Tracker:
    """A context in which a background thread streams trials to MLflow.

    Pass each trial's new state to `enqueue`, which never blocks. If the store fails, `warn` is
    called and the thread keeps trying. The winners and findings so far are sent at intervals.
    Leaving the context sends the rest, and then the report.
    """

    def __init__(self, folder: RunFolder, tracking: Tracking, warn: Callable[[str], None]) -> None:
        self._folder, self._tracking, self._warn = folder, tracking, warn
        self._histories: dict[str, History] = {}
        self._changed: deque[str] = deque()
        self._closing, self._last_answer_time = threading.Event(), time.monotonic()
        self._is_last_pass = self._is_summarizing = False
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
            if self._is_summarizing:
                self._note_answer()
            elif time.monotonic() > self._last_answer_time + SHUTDOWN_TIMEOUT_SECONDS:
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
        next_summary, is_summary_stale = -math.inf, True
        while not self._is_last_pass:
            self._is_last_pass = self._closing.wait(_POLL_SECONDS)
            with store.redact_store_errors(self._tracking.uri):
                due = [self._changed.popleft() for _ in range(len(self._changed))]
                if not logger:
                    due = list(self._histories.copy())
                    logger = run_logger.RunLogger(self._folder, self._tracking, self._note_answer)
                for name in dict.fromkeys(due):
                    logger.log_trial(self._histories[name])
                    self._note_answer()
                is_summary_stale |= bool(due)
                if self._is_last_pass:
                    logger.finish(self._summary(self._folder.histories()))
                elif is_summary_stale and time.monotonic() >= next_summary:
                    next_summary, is_summary_stale = self._send_summary(logger), False
        if is_safe_to_upload(self._folder):
            attach_report(self._folder, self._tracking)

    def _send_summary(self, logger: "RunLogger") -> float:
        """Return the time at which the next one is due."""
        earlier, start = self._earlier_histories, time.thread_time()
        logger.log_summary(self._summary(earlier | self._histories.copy()))
        cost = time.thread_time() - start
        return time.monotonic() + max(_SUMMARY_SECONDS, _SUMMARY_WAIT_FACTOR * cost)

    @cached_property
    def _earlier_histories(self) -> dict[str, History]:
        """A resumed sweep may not have enqueued all its trials by the first summary."""
        return self._folder.histories()

    def _summary(self, histories: dict[str, History]) -> Summary:
        """Resampling rows takes time, which must not be taken for a store's silence."""
        self._is_summarizing = True
        try:
            return Summary.of(self._folder, histories)
        finally:
            self._note_answer()
            self._is_summarizing = False

    def _note_answer(self) -> None:
        self._last_answer_time = time.monotonic()

    def _warn_of_failure(self, attempt: tenacity.RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        if error and (self._is_last_pass or attempt.attempt_number == 1):
            remedy = "`sweep sync` catches up" if self._is_last_pass else "the sweep goes on"
            self._warn(f"MLflow is behind ({store.describe_error(error)}); {remedy}.")
