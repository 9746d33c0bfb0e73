"""Whether the quotes in a tab-separated file enclose its cells, or belong to their text.

Spreadsheets and pandas quote as in CSV; scripts, databases and Google Sheets write a quote as it
is. Where a cell begins with one, the rest of the file must show which is meant.
"""

import csv
import re
from collections.abc import Collection, Sequence

from search_spaces.errors import BadInput

_WITH_DOUBLED_QUOTES = re.compile(r'"(?:[^"]*"")+[^"]*"')


def is_quoted(
    lines: Sequence[str], header_at: int, separator: str, needed: Collection[int], source: str
) -> bool:
    """Whether to read the file with CSV's quoting. A file that could be either is refused.

    The evidence is taken in this order: a quoted header or doubled quotes; whether each line is a
    whole row without quoting, and whether it parses with quoting; and quotes inside other cells.
    `needed` are the indices of the columns that every row must fill.
    """
    rows = {
        number: [cell.strip() for cell in line.split(separator)]
        for number, line in enumerate(lines[header_at + 1 :], header_at + 2)
        if line.strip()
    }
    cells = [cell for row in rows.values() for cell in row]
    plain = [cell for cell in cells if not cell.startswith('"')]
    if len(plain) == len(cells) or '"' in lines[header_at]:
        return True
    width = lines[header_at].count(separator) + 1
    whole = {  # The lines that are rows by themselves.
        number
        for number, row in rows.items()
        if max(needed) < len(row) and all(row[i] for i in needed) and not any(row[width:])
    }
    if any(map(_WITH_DOUBLED_QUOTES.fullmatch, cells)):
        return True
    is_a_row_a_line = len(whole) == len(rows)
    reader = csv.reader(
        lines[header_at + 1 :], delimiter=separator, skipinitialspace=True, strict=True
    )
    has_breaks, start = False, header_at + 2
    try:
        for row in reader:
            end = header_at + reader.line_num + 2
            takes_a_row = start in whole and not whole.isdisjoint(range(start + 1, end))
            if takes_a_row and any("\n" in cell and separator in cell for cell in row):
                raise _ambiguous(source, start, "enclose the lines after it")
            has_breaks |= any("\n" in cell or "\t" in cell for cell in row)
            start = end
    except csv.Error:
        return not is_a_row_a_line
    if has_breaks or not is_a_row_a_line:
        return True
    if any('"' in cell for cell in plain):  # Which a program that quotes would have quoted.
        return False
    # Excel also quotes every cell with a comma, though the file has tabs.
    quotes_commas = not any("," in cell for cell in plain)
    for number, row in rows.items():
        for cell in (row[i] for i in needed):
            if cell.startswith('"') and not (quotes_commas and "," in cell):
                raise _ambiguous(source, number, "enclose its cell")
    return True


def _ambiguous(source: str, line: int, otherwise: str) -> BadInput:
    return BadInput(
        f"{source}, line {line}: a quote may be part of the text, or {otherwise}. Save the file as "
        'CSV or JSON lines, or quote the header\'s names too and write "yes" as """yes"""'
    )
