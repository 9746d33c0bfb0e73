"""The table of winners, as plain text cells that each format then escapes."""

import re
from dataclasses import dataclass

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from sweep_service.reporting.results import Group, Spread

ABSENT = "–"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    note: str = ""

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
        rows.insert(1, [":--", *["--:"] * (len(self.header) - 1)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def winners_table(group: Group) -> Table:
    headline = group.first.headline
    rows = [
        [role.title(), ABSENT, ABSENT, *(number(metrics.get(key)) for key in headline)]
        for role, metrics in group.references.items()
    ]
    for result in group.cells:
        seeds = str(len(result.winner.completed)) if result.winner else ABSENT
        spreads = (_spread(result.metrics.get(key)) for key in headline)
        drawn = result.winner.search.trial.sampled.items() if result.winner else ()
        title = ", ".join([result.cell.title, *(f"{key}={value}" for key, value in drawn)])
        rows.append([title, rate(result.lr), seeds, *spreads])
    header = ["Cell", "Rate", "Seeds", *(metric_title(group, key) for key in headline)]
    return Table(header, rows, reduced_note(group.first.reduced))


def metric_title(group: Group, key: str) -> str:
    return (key.title() if key.isalpha() else key) + ("*" if group.first.reduced else "")


def reduced_note(reductions: tuple[str, ...]) -> str:
    reasons = "; ".join(reductions)
    return f"* Reduced scores, not comparable with published ones: {reasons}." if reasons else ""


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.3f}"


def rate(lr: float | None) -> str:
    if lr is None:
        return ABSENT
    mantissa, exponent = f"{lr:.3e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return ABSENT
    return number(spread.mean) + ("" if spread.std is None else f" ± {spread.std:.3f}")
