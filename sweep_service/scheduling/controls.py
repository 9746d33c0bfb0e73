"""Holding a running sweep to its budget, and to the cells that are not cancelled."""

import time
from collections.abc import Callable

from search_spaces.schema.limits import Budget
from sweep_service.scheduling.sweep_state import SweepState
from trainables.store.controls import cancelled_cells

_HOUR = 3600
# The marks may be on S3.
_SECONDS_BETWEEN_READS = 2.0


class Controls:
    """Meters the budget of one run of the command, and watches for `sweep cancel`.

    Whoever drives the state calls `poll` often, also while a unit is under way. So each running
    trial is asked to pause during the unit in which the budget runs out, and does no other.
    """

    def __init__(
        self,
        state: SweepState,
        budget: Budget | None,
        log: Callable[[str], None],
        started: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`started` is when the command began, by `clock`."""
        self._state, self._budget, self._log, self._clock = state, budget or Budget(), log, clock
        self._started = self._polled = self._read = started
        self._gpus = self._gpu_seconds = 0.0

    def poll(self, gpus: float) -> None:
        """`gpus` is how many the sweep's attempts hold from now until the next call."""
        now, state = self._clock(), self._state
        self._gpu_seconds += self._gpus * (now - self._polled)
        self._gpus, self._polled = gpus, now
        used = {"gpu_hours": self._gpu_seconds, "wall_hours": now - self._started}
        for key, seconds in used.items():
            limit = getattr(self._budget, key)
            if limit and seconds >= limit * _HOUR and not state.spent_budget:
                state.end_on_budget(name := f"budget.{key}={limit:g}")
                self._log(f"{name} is spent. Running trials save a checkpoint and pause.")
        if now >= self._read + _SECONDS_BETWEEN_READS:
            self._read = now
            self._read_cancellations()

    def _read_cancellations(self) -> None:
        folder, before = self._state.folder, self._state.wanted.cancelled
        cancelled = cancelled_cells(folder.files, folder.cells)
        for cell in sorted(cancelled ^ before):
            change = "cancelled" if cell in cancelled else "taken up again"
            self._log(f"{folder.cells[cell].title} is {change}.")
        if cancelled != before:
            self._state.set_cancelled(cancelled)
