"""What a running sweep shows on stderr."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from sweep_service.privacy import redacted_reason
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.live.estimate import LiveEstimate
from sweep_service.reporting.live.status import (
    cell_tables,
    describe_reference_trial,
    summary_line,
    time_left_phrase,
)
from sweep_service.reporting.parts.tables import format_lr
from sweep_service.reporting.render.terminal import as_rich
from sweep_service.scheduling.sweep_state import SweepState
from trainables.store.records import History

_SECONDS_BETWEEN_LOGGED_TABLES = 120
# The table reads every trial, so a large sweep's is drawn less often.
_TIME_SHARE_FOR_TABLES = 0.02


class Progress:
    """Prints a line for each trial that ends, and a table of all cells.

    On a terminal the table is live. In a log file it is printed every two minutes.
    """

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._start_time = time.monotonic()
        self._next_table_time = self._start_time + _SECONDS_BETWEEN_LOGGED_TABLES

    def log(self, message: str) -> None:
        self._console.print(self._timestamped(message), soft_wrap=True)

    @contextmanager
    def watch(self, state: SweepState, estimate: LiveEstimate | None = None) -> Iterator[None]:
        """Show a sweep's progress for as long as the context lasts."""

        shown, due = Group(), 0.0

        def time_left() -> str:
            return time_left_phrase(estimate.seconds_left if estimate else None)

        def render() -> Group:
            nonlocal shown, due
            if (start := time.monotonic()) >= due:
                results = Results(state.folder, dict(state.histories))
                tables = (Group(as_rich(t), Text(t.note)) for t in cell_tables(results))
                shown = Group(*tables, self._timestamped(summary_line(results) + time_left()))
                due = start + (time.monotonic() - start) / _TIME_SHARE_FOR_TABLES
            return shown

        def on_update(history: History) -> None:
            is_starting = not history.steps and history.trial.id in state.running
            if estimate and not state.running:  # So that the last trial's line has no time left.
                estimate.refresh_if_cheap()
            if history.outcome or history.pause or (is_starting and not history.trial.runs_method):
                self.log(_describe_update(state, history) + time_left())
            if not self._console.is_terminal and time.monotonic() > self._next_table_time:
                self._next_table_time = time.monotonic() + _SECONDS_BETWEEN_LOGGED_TABLES
                self._console.print(render())

        state.listeners.append(on_update)
        with Live(
            console=self._console,
            get_renderable=render,
            refresh_per_second=1,
            transient=True,
            auto_refresh=self._console.is_terminal,
        ):
            yield

    def _timestamped(self, message: str) -> Text:
        return Text(f"[{timedelta(seconds=round(time.monotonic() - self._start_time))}] {message}")


def _describe_update(state: SweepState, history: History) -> str:
    trial, cell = history.trial, state.folder.cells[history.trial.cell]
    name = f"{cell.title}, rate {format_lr(trial.lr)}, seed {trial.seed}"
    if trial.role:
        name = describe_reference_trial(history)
    elif trial.task:
        name = f"{trial.task} on {name}"
    details: list[str] = [history.state if history.outcome or history.pause else "started"]
    scores = {} if trial.task else history.metrics
    if reason := redacted_reason(state.folder.manifest, history):
        details.append(reason)
    if history.state == "completed" and cell.metric in scores:
        details.append(f"{cell.metric} {scores[cell.metric]:.3f}")
    if trial.id in state.retry_queue and history.outcome:
        details.append("trying again")
    elif history.state == "failed":
        details.append(f"see `sweep logs {shlex.quote(state.folder.files.url)} --trial {trial.id}`")
    label = " (reduced scores)" if cell.reduced and scores else ""
    return f"{name}: {', '.join(details)}{label}"
