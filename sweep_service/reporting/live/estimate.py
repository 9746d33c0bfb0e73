"""Keeping the estimate of the time left in the run folder, for `sweep status` and `sweep list`."""

import time
from collections.abc import Callable

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.time_left import seconds_left
from sweep_service.scheduling.sweep_state import SweepState
from trainables.store.controls import ProgressRecord, write_progress

_SECONDS_BETWEEN_ESTIMATES = 3.0
# An estimate reads every trial, so a large sweep's is made less often.
_TIME_SHARE = 0.01
_CHEAP_SECONDS = 0.005


class LiveEstimate:
    """Only the driver knows how many trials run at once, so it estimates for the other commands."""

    def __init__(self, state: SweepState, slots: Callable[[], int]) -> None:
        self._state, self._slots = state, slots
        self._due = self._took = 0.0
        self._record: ProgressRecord | None = None

    @property
    def seconds_left(self) -> float | None:
        return self._record.seconds_left if self._record else None

    def refresh_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.refresh()

    def refresh_if_cheap(self) -> None:
        if self._took < _CHEAP_SECONDS:
            self.refresh()

    def refresh(self) -> None:
        state, start = self._state, time.thread_time()
        left = seconds_left(Results(state.folder, dict(state.histories)), self._slots())
        self._took = time.thread_time() - start
        self._due = time.monotonic() + max(_SECONDS_BETWEEN_ESTIMATES, self._took / _TIME_SHARE)
        record = ProgressRecord(seconds_left=left, spent_budget=state.spent_budget)
        if record != self._record:
            write_progress(state.folder.files, record)
            self._record = record
