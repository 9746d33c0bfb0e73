"""A table as CSV: exact numbers, and text that no spreadsheet takes for a formula."""

import csv
import io

from sweep_service.reporting.parts.tables import ABSENT, Number, Table


def as_csv(table: Table) -> str:
    """A column's standard deviations get a column of their own, as do its intervals' ends."""
    columns: list[list[object]] = []
    for index, title in enumerate(table.header):
        entries = [row[index] for row in table.rows]
        columns.append(list(map(_field, (title, *entries))))
        deviations = [entry.std if isinstance(entry, Number) else None for entry in entries]
        if any(std is not None for std in deviations):
            columns.append([_field(f"{title} std"), *deviations])
        intervals = [entry.interval if isinstance(entry, Number) else None for entry in entries]
        for side, end in enumerate(("low", "high")) if any(intervals) else ():
            columns.append([_field(f"{title} {end}"), *(i and i[side] for i in intervals)])
    # Without the byte-order mark, Excel reads the × in a cell's name in a legacy encoding.
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns, strict=True))
    return text.getvalue()


def _field(entry: str) -> object:
    if isinstance(entry, Number):
        return entry.value
    if entry == ABSENT:
        return None
    return f"'{entry}" if entry.lstrip().startswith(("=", "+", "-", "@")) else entry
