"""How a table is fitted to the page of report.html, which has no script to measure it with.

Widths are estimates, in digits. A table that is too wide for a laptop or for paper is split
into parts, each of which repeats the columns that say what a row is. In a window that is too narrow
for a part, the style sheet shows each row as a block of labelled values.
"""

import math
import re
from dataclasses import dataclass, replace

from sweep_service.reporting.parts.tables import Table, split_interval

_PAGE = 112
WIDTHS = range(24, _PAGE + 1, 8)
"""The widths for which the style sheet has a rule."""
_PADDING = 2
_SMALL = 0.75
"""The size of an interval's font, as in the style sheet."""
# Longer text wraps. The last column of long text gets its own line, unless `_REMARK` of it fit.
_LABEL, _TEXT, _HEADING, _REMARK = 24, 16, 18, 40
_WORD_END = re.compile(r"(?<=[\s_/.])")


@dataclass(frozen=True)
class Column:
    index: int
    words: list[str]
    """Its title, in the pieces between which a line may break."""
    is_numeric: bool
    width: int
    """The least that it needs."""


@dataclass(frozen=True)
class Layout:
    """One part of a table."""

    columns: list[Column]
    remark: int | None
    """The column that stands under each row, across the whole part."""
    is_folded: bool = False

    @property
    def width(self) -> int:
        """The first of `WIDTHS` that holds it."""
        return next((width for width in WIDTHS if width >= _total(self.columns)), _PAGE)


def table_layouts(table: Table) -> list[Layout]:
    columns = [_column(table, index) for index in range(len(table.header))]
    labels, rest = columns[: table.labels], columns[table.labels :]
    folded = [column for column in rest if table.header[column.index] in table.folded_columns]
    shown = [column for column in rest if column not in folded]
    layouts = _split(table, labels, shown)
    return layouts + [
        replace(each, is_folded=True) for each in _split(table, labels, folded) if folded
    ]


def _split(table: Table, labels: list[Column], columns: list[Column]) -> list[Layout]:
    remark = None
    if prose := [c for c in columns if not c.is_numeric and _longest(table, c.index) > _TEXT]:
        unwrapped = min(_longest(table, prose[-1].index), _REMARK) - prose[-1].width
        if len(columns) > 1 and _total(labels + columns) + unwrapped > _PAGE:
            remark, columns = prose[-1].index, [c for c in columns if c is not prose[-1]]
    parts = [list[Column]()]
    for column in columns:
        if parts[-1] and _total([*labels, *parts[-1], column]) > _PAGE:
            parts.append([])
        parts[-1].append(column)
    return [Layout(labels + part, remark if part is parts[0] else None) for part in parts]


def _column(table: Table, index: int) -> Column:
    words, is_numeric = _WORD_END.split(table.header[index]), table.is_numeric(index)
    longest = _longest(table, index)
    entries = longest if is_numeric else min(longest, _TEXT if index else _LABEL)
    heading = min(max(_width(word.strip(), bold=True) for word in words), _HEADING)
    return Column(index, words, is_numeric, max(entries, heading))


def _longest(table: Table, index: int) -> int:
    bold = {row for row, column in table.bold if column == index}
    return max((_width(row[index], i in bold) for i, row in enumerate(table.rows)), default=0)


def _width(text: str, bold: bool) -> int:
    value, interval = split_interval(text)
    if interval:  # It stands under the value.
        return max(_width(value, bold), math.ceil(_SMALL * _width(interval, False)))
    widths = (0.55 if c in " .,-/iljft" else 1.4 if c in "±×+=%mwMW" else 1 for c in text)
    return math.ceil(sum(widths) * (1.15 if bold else 1))


def _total(columns: list[Column]) -> int:
    return sum(column.width + _PADDING for column in columns)
