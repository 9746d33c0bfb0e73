"""What a running sweep shows on stderr."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from sweep_service.privacy import shown_reason
from sweep_service.reporting.results import Results
from sweep_service.reporting.status import activity, cell_tables, summary_line
from sweep_service.reporting.tables import Table, rate
from sweep_service.scheduling.campaign import Campaign
from trainables.store.records import History

_LOGGED_TABLE_SECONDS = 120


def rendered(tables: Iterable[Table]) -> list[RenderableType]:
    return [part for table in tables for part in (table.for_terminal(), Text(table.note))]


class Progress:
    """A live table on a terminal. In a log, a line for each trial and a table now and then."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._started = self._tabled = time.monotonic()

    def say(self, message: str) -> None:
        self._console.print(Text(f"[{self._elapsed}] {message}"), soft_wrap=True)

    @contextmanager
    def watching(self, campaign: Campaign) -> Iterator[None]:
        def view() -> RenderableType:
            results = Results(campaign.folder, dict(campaign.histories))
            return Group(
                *rendered(cell_tables(results)), Text(f"[{self._elapsed}] {summary_line(results)}")
            )

        def begins(history: History) -> bool:
            return not history.steps and history.trial.id in campaign.running

        def notice(history: History) -> None:
            if history.outcome or history.pause or (not history.trial.competes and begins(history)):
                self.say(_line(campaign, history))
            if (
                not self._console.is_terminal
                and time.monotonic() > self._tabled + _LOGGED_TABLE_SECONDS
            ):
                self._tabled = time.monotonic()
                self._console.print(view())

        campaign.listeners.append(notice)
        with Live(
            console=self._console,
            get_renderable=view,
            refresh_per_second=1,
            transient=True,
            auto_refresh=self._console.is_terminal,
        ):
            yield

    @property
    def _elapsed(self) -> timedelta:
        return timedelta(seconds=round(time.monotonic() - self._started))


def _line(campaign: Campaign, history: History) -> str:
    trial, cell = history.trial, campaign.folder.cells[history.trial.cell]
    name = f"{cell.title}, rate {rate(trial.lr)}, seed {trial.seed}"
    if trial.role:
        name = activity(history)
    elif trial.task:
        name = f"{trial.task} on {name}"
    details: list[str] = [history.state if history.outcome or history.pause else "started"]
    scores = {} if trial.task else history.metrics
    if reason := shown_reason(campaign.folder.manifest, history):
        details.append(reason)
    if history.state == "completed" and cell.metric in scores:
        details.append(f"{cell.metric} {history.metrics[cell.metric]:.3f}")
    if trial.id in campaign.again and history.outcome:
        details.append("trying again")
    label = " (reduced scores)" if cell.reduced and scores else ""
    return f"{name}: {', '.join(details)}{label}"
