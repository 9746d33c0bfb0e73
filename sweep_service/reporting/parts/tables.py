"""Tables as rows of plain text, which each format then escapes, and the formats of numbers."""

import json
import math
from dataclasses import dataclass
from typing import Self

from sweep_service.reporting.analysis.results import MeanStd
from trainables.store.redaction.urls import scrub

ABSENT = "–"
MAX_UNFOLDED_ROWS = 30
# A format for metrics of any size: four digits of the mean, and as many decimals of its deviation.
SIGNIFICANT = "significant"
# Each is a metric's name, or a pattern of names, and its definition.
Terms = tuple[tuple[str, str], ...]


class Number(str):
    """A rounded entry that keeps its exact value, for CSV."""

    value: float
    std: float | None
    interval: tuple[float, float] | None = None
    """If set, the text ends in it, in brackets."""

    def __new__(cls, text: str, value: float, std: float | None = None) -> Self:
        entry = super().__new__(cls, text)
        entry.value, entry.std = value, std
        return entry


class Missing(str):
    """A word in a number's place, which says why there is none, such as `diverged`."""


@dataclass(frozen=True)
class Table:
    """A table of the report or the terminal, in no particular format.

    Entries are unescaped text. Make the numbers with this module's `format_` functions, so that
    they are aligned as numbers, and are exact in CSV.

    Example:
        Table(["Cell", "Loss"], [["npo", format_number(0.12345)]], name="losses", title="Losses")
    """

    header: list[str]
    rows: list[list[str]]
    note: str = ""
    name: str = ""
    """The stem of its files' names."""
    title: str = ""
    labels: int = 1
    """How many of the first columns say what a row is."""
    bold: frozenset[tuple[int, int]] = frozenset()
    """The bold entries, as (row, column)."""
    rules: frozenset[int] = frozenset()
    """The rows that have a line above them."""
    folded: bool = False
    """Whether it is for look-up: collapsed in report.html, and only linked from report.md."""
    folded_columns: tuple[str, ...] = ()
    """The titles of the columns that are for look-up, which report.html collapses."""
    cards: bool = False
    """Whether report.html shows the last two columns as cards, side by side under the others."""
    terms: Terms = ()
    """The definitions of its metrics."""

    def is_numeric(self, column: int) -> bool:
        entries = (row[column] for row in self.rows)
        return column >= self.labels and all(
            isinstance(entry, Number | Missing) or entry == ABSENT for entry in entries
        )


def format_number(value: float | None, spec: str = ".3f") -> str:
    """`spec` is one of Python's format specifications, or `SIGNIFICANT`."""
    if value is None:
        return ABSENT
    spec = _significant_spec(MeanStd(value, None)) if spec == SIGNIFICANT else spec
    return Number(format(value, spec if abs(value) < 1e7 else ".3g"), value)


def format_mean_std(value: MeanStd | None, spec: str = ".3f") -> str:
    if value is None:
        return ABSENT
    spec = _significant_spec(value) if spec == SIGNIFICANT else spec
    margin = "" if value.std is None else f" ± {format_number(value.std, spec)}"
    return Number(format_number(value.mean, spec) + margin, value.mean, value.std)


def format_estimate(value: float, low: float | None, high: float | None) -> str:
    """Such as `0.42 [0.30, 0.55]`. An interval that lacks an end is left out."""
    if low is None or high is None:
        return format_number(value, "z.2f")
    entry = Number(f"{value:z.2f} [{low:z.2f}, {high:z.2f}]", value)
    entry.interval = low, high
    return entry


def split_interval(entry: str) -> tuple[str, str]:
    """An entry without its interval, and that interval if it has one."""
    value, _, interval = entry.partition(" ")
    return (value, interval) if isinstance(entry, Number) and entry.interval else (entry, "")


def format_count(value: int) -> str:
    return Number(str(value), value)


def format_seed_count(scored: int, lost: int) -> str:
    return Number(f"{scored} of {scored + lost}" if lost else str(scored), scored)


def format_setting(value: object) -> str:
    """The value of a searched setting. A drawn number has far more digits than a reader needs."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Number(format(value, ".4g") if isinstance(value, float) else str(value), value)
    return scrub(value if isinstance(value, str) else json.dumps(scrub(value)))


def format_lr(lr: float | None) -> str:
    if lr is None:
        return ABSENT
    mantissa, exponent = f"{lr:.3e}".split("e")
    return Number(f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}", lr)


def _significant_spec(value: MeanStd) -> str:
    if float(value.mean).is_integer() and not value.std:
        return ".0f"
    size = max(abs(value.mean), value.std or 0)
    return ".3e" if size < 1e-3 else f".{max(0, 3 - math.floor(math.log10(size)))}f"
