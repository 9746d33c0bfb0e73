"""Feeding MLflow from a thread of its own, so that an absent server costs training nothing."""

import os
import threading
import time
from collections.abc import Callable
from typing import Self

from search_spaces.errors import missing_extra
from search_spaces.sweep import Tracking
from sweep_service.reporting.results import Results
from sweep_service.tracking.address import QUIET_MLFLOW, Unreachable, talking_to, tracking_uri
from sweep_service.tracking.copies import may_be_sent, renew_copies
from sweep_service.tracking.database import DATABASE, is_database_damaged
from trainables.store.folder import RunFolder
from trainables.store.records import History
from trainables.store.secrets import redacted

_PAUSE_SECONDS = 1
_RETRY_SECONDS = 15
# How long the end of a sweep waits for a store that has stopped answering.
FAREWELL_SECONDS = 20
# MLflow imports these only when it meets such a store.
_NEEDED_BY = {"psycopg2": "a PostgreSQL store", "boto3": "attaching a report on S3"}


def sync(folder: RunFolder, tracking: Tracking) -> int:
    """Send the store what it lacks, and return how many trials that concerned."""
    os.environ.update(QUIET_MLFLOW)
    from sweep_service.tracking.mirror import Mirror  # MLflow reads its settings on import.

    histories = folder.histories()
    with talking_to(tracking.uri):
        mirror = Mirror(folder, tracking)
        sent = sum(map(mirror.show, histories.values()))
        mirror.conclude()
    return sent


def attach_report(folder: RunFolder, tracking: Tracking) -> None:
    """Where there is a report, and a store. One that may quote rows is first written anew."""
    if not folder.files.exists("report/report.html"):
        return
    if not may_be_sent(folder):
        from sweep_service.reporting.report import write_report  # Imports matplotlib.

        write_report(folder, Results(folder))
    renew_copies(folder)
    if not tracking.uri and is_database_damaged(folder):
        raise Unreachable("mlflow.db is damaged")
    if tracking.uri or (tracking_uri(tracking, folder) and folder.files.exists(DATABASE)):
        os.environ.update(QUIET_MLFLOW)
        from sweep_service.tracking.attachment import attach

        with talking_to(tracking.uri):
            attach(folder, tracking)


def cause_of(error: Exception) -> str:
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing == "psycopg":
        return "postgresql:// needs psycopg 3; install it, or write postgresql+psycopg2://"
    if missing and missing in _NEEDED_BY:
        return str(missing_extra(_NEEDED_BY[missing], "cluster"))
    return redacted(str(error)).partition("\n")[0][:300]


class Tracker:
    def __init__(self, folder: RunFolder, tracking: Tracking, warn: Callable[[str], None]) -> None:
        self._folder, self._tracking, self._warn = folder, tracking, warn
        self._histories: dict[str, History] = {}
        self._closing, self._answered = threading.Event(), time.monotonic()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def notice(self, history: History) -> None:
        self._histories[history.trial.id] = history

    def __enter__(self) -> Self:
        os.environ.update(QUIET_MLFLOW)
        if tracking_uri(self._tracking, self._folder):
            self._thread.start()
        else:
            self._warn("A folder on S3 streams to MLflow only with tracking.uri; `sweep ui` works.")
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._answered = time.monotonic()
        while self._thread.is_alive() and time.monotonic() < self._answered + FAREWELL_SECONDS:
            self._thread.join(0.5)
        if self._thread.is_alive():
            self._warn("MLflow is behind (it does not answer); `sweep sync` catches up.")

    def _follow(self) -> None:
        from sweep_service.tracking.mirror import Mirror  # MLflow reads its settings on import.

        mirror, warned, closing = None, False, False
        while not closing:
            closing = self._closing.wait(
                _RETRY_SECONDS if warned and not mirror else _PAUSE_SECONDS
            )
            try:
                # After an outage a new mirror asks the store what it has, which may be nothing.
                with talking_to(self._tracking.uri):
                    mirror = mirror or Mirror(self._folder, self._tracking)
                    for history in self._histories.copy().values():
                        mirror.show(history)
                        self._answered = time.monotonic()
                    if closing:
                        mirror.conclude()
                        self._answered = time.monotonic()
                if closing and may_be_sent(self._folder):
                    attach_report(self._folder, self._tracking)
            # Whatever a tracking store raises, the sweep must go on.
            except Exception as error:
                if closing or not warned:
                    remedy = "`sweep sync` catches up" if closing else "the sweep goes on"
                    self._warn(f"MLflow is behind ({cause_of(error)}); {remedy}.")
                mirror, warned = None, True
