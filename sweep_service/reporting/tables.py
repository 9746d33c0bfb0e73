"""Tables as plain text entries, which each format then escapes."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from sweep_service.reporting.results import Group, Spread, losses
from trainables.store.records import History

ABSENT = "–"
MOST_UNFOLDED = 30
# For metrics of any size: four digits of the mean, and as many decimals of its deviation.
SIGNIFICANT = "significant"


class Number(str):
    """A rounded entry that keeps its exact value, for CSV."""

    value: float
    std: float | None

    def __new__(cls, text: str, value: float, std: float | None = None) -> Self:
        entry = super().__new__(cls, text)
        entry.value, entry.std = value, std
        return entry


class Missing(str):
    """A word in a number's place, which says why there is none."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    name: str = ""
    """Of its files."""
    title: str = ""
    labels: int = 1
    """How many of the first columns say what a row is."""
    bold: frozenset[tuple[int, int]] = frozenset()
    """Entries, as (row, column)."""
    rules: frozenset[int] = frozenset()
    """The rows that begin a block."""
    folded: bool = False
    """For look-up: closed on the page, and only linked from report.md."""
    cards: bool = False
    """On the page, the last two columns are cards, side by side under the others."""

    def is_numeric(self, column: int) -> bool:
        entries = (row[column] for row in self.rows)
        return column >= self.labels and all(
            isinstance(e, Number | Missing) or e == ABSENT for e in entries
        )

    def for_terminal(self) -> RichTable:
        table = RichTable(
            box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
        )
        for number, name in enumerate(self.header):
            table.add_column(Text(name), justify="right" if number else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table

    def as_markdown(self) -> str:
        rows = [list(map(markdown_text, row)) for row in (self.header, *self.rows)]
        for row, column in self.bold:
            rows[row + 1][column] = f"**{rows[row + 1][column]}**"
        rows.insert(1, ["--:" if self.is_numeric(i) else ":--" for i in range(len(self.header))])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def winners_table(group: Group, metrics: Sequence[str] = (), form: str = ".3f") -> Table:
    """Of `metrics`, or of the headline."""
    keys = metrics or group.headline
    rows = [
        [role.title(), ABSENT, ABSENT, *(number(scores.get(key), form) for key in keys)]
        for role, scores in group.references.items()
    ]
    for result in group.cells:
        seeds = seed_count(len(result.runs), len(result.lost)) if result.winner else ABSENT
        spreads = (missing(result.lost) or spread(result.metrics.get(key), form) for key in keys)
        drawn = result.winner.search.trial.sampled.items() if result.winner else ()
        title = ", ".join([result.cell.title, *(f"{key}={value}" for key, value in drawn)])
        rows.append([title, rate(result.lr), seeds, *spreads])
    header = ["Cell", "Rate", "Seeds", *(metric_title(group, key) for key in keys)]
    return Table(header, rows, means_note(group))


def missing(lost: Iterable[History]) -> Missing:
    """What stands in place of a mean; empty if no seed was lost."""
    return Missing(", ".join(dict.fromkeys(run.state for run in lost)))


def seed_count(scored: int, lost: int) -> str:
    return Number(f"{scored} of {scored + lost}" if lost else str(scored), scored)


def means_note(group: Group) -> str:
    """What a reader must know of any table or figure of the winners' means."""
    lost = "; ".join(f"{e.cell.title} ({losses(e.lost)})" for e in group.cells if e.lost)
    note = lost and f"No mean, since that of the other seeds would flatter the cell: {lost}."
    return f"{note} {reduced_note(group.reduced)}".strip()


def metric_title(group: Group, key: str) -> str:
    return (key.title() if key.isalpha() else key) + ("*" if group.reduced else "")


def reduced_note(reductions: tuple[str, ...]) -> str:
    reasons = "; ".join(reductions)
    return f"* Reduced scores, not comparable with published ones: {reasons}." if reasons else ""


def number(value: float | None, form: str = ".3f") -> str:
    if value is None:
        return ABSENT
    form = _significant(Spread(value, None)) if form == SIGNIFICANT else form
    return Number(format(value, form if abs(value) < 1e7 else ".3g"), value)


def count(value: int) -> str:
    return Number(str(value), value)


def spread(value: Spread | None, form: str = ".3f") -> str:
    if value is None:
        return ABSENT
    form = _significant(value) if form == SIGNIFICANT else form
    margin = "" if value.std is None else f" ± {number(value.std, form)}"
    return Number(number(value.mean, form) + margin, value.mean, value.std)


def _significant(value: Spread) -> str:
    if float(value.mean).is_integer() and not value.std:
        return ".0f"
    size = max(abs(value.mean), value.std or 0)
    return ".3e" if size < 1e-3 else f".{max(0, 3 - math.floor(math.log10(size)))}f"


def rate(lr: float | None) -> str:
    if lr is None:
        return ABSENT
    mantissa, exponent = f"{lr:.3e}".split("e")
    return Number(f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}", lr)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))
