"""CSV and TSV. The header is the line that names the columns wanted; it shows the separator."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from trainables.data.columns import ColumnSets, LocatedRow, column_key
from trainables.data.readers.tsv_quoting import is_quoted
from trainables.data.values import build_row

_SEPARATORS = ",;\t|"
# A spreadsheet quotes only its own separator, which a file of one column does not show.
_NO_SEPARATOR = "\x1f"
# The line under the header of a table in Markdown.
_RULE = re.compile(r"[\s|:-]*-[\s:]*\|[\s|:-]*")
MAX_TITLE_LINES = 20


class MissingHeader(BadInput):
    """No line of a table names the columns that are wanted."""


def delimited_records(text: str, path: Path, wanted: ColumnSets) -> Iterator[LocatedRow]:
    if not text.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text).readlines()
    skipped, separator, header = find_header(lines, str(path), wanted)
    if lines[0].startswith("```") and text.rstrip().endswith("\n```"):  # Pasted from Markdown.
        lines = io.StringIO(text.rstrip().removesuffix("```")).readlines()
    if separator == "|" and _RULE.fullmatch("".join(lines[skipped + 1 : skipped + 2])):
        skipped += 1
    quoted = True
    if separator == "\t" or (len(header) == 1 and ".tsv" in map(str.lower, path.suffixes)):
        keys = list(map(column_key, header))
        needed = [keys.index(key) for key in next(e for e in wanted if set(e) <= set(keys))]
        quoted = is_quoted(lines, skipped, separator, needed, str(path))
    reader = csv.reader(
        lines[skipped + 1 :],
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )

    def check(place: str, cells: Sequence[str], names: Sequence[str]) -> None:
        """A cell without a name may be the rest of the one before it. An index comes first."""
        advice = f"put a cell that holds {separator!r} in quotes"
        if any(cells[len(names) :]):
            raise BadInput(
                f"{path}, {place}: {len(cells)} cells under a header of {len(names)}; {advice}"
            )
        for i, name in enumerate(names):
            if not name and cells[i] and any(names[:i]):
                raise BadInput(
                    f"{path}, {place}: cell {i + 1} is in a column without a name; "
                    f"{advice}, or name the column"
                )

    yield from label_cells(header, locate_cells(reader, path, skipped + 1), check)


def locate_cells(reader: Any, path: Path, lines_before: int) -> Iterator[tuple[str, list[str]]]:
    """The rows of a `csv.reader`, each with the line on which it starts."""
    place = f"line {lines_before + 1}"
    try:
        for cells in reader:
            yield place, [cell.strip() for cell in cells]
            place = f"line {lines_before + reader.line_num + 1}"
    except csv.Error as error:
        raise BadInput(
            f"{path}, {place}: a quote is out of place ({error}); put a cell that holds "
            'quotes in quotes, and double its own: "say ""yes"""'
        ) from None


def label_cells(
    header: list[str],
    rows: Iterable[tuple[str, list[Any]]],
    check: Callable[[str, Sequence[str], Sequence[str]], None] | None = None,
) -> Iterator[LocatedRow]:
    """Each row's cells by their columns' names. `check` gets a row's place, cells and names."""
    for place, cells in rows:
        cells += [""] * (len(header) - len(cells))
        # Files that were joined repeat their header, and need not spell or order it alike.
        if _is_header(cells, header):
            header = cells[: len(header)]
        elif any(cells):
            if check:
                check(place, cells, header)
            yield place, build_row(pair for pair in zip(header, cells, strict=False) if pair[0])


def _is_header(cells: Sequence[Any], header: Sequence[str]) -> bool:
    longest, names = 2 * max(map(len, header)), cells[: len(header)]
    # The length spares the texts a tidying.
    if any(cells[len(header) :]) or not all(type(e) is str and len(e) <= longest for e in names):
        return False
    return sorted(map(column_key, names)) == sorted(map(column_key, header))


def find_header(
    lines: Sequence[str], source: str, wanted: ColumnSets
) -> tuple[int, str, list[str]]:
    """The number of lines before the header, the separator, and the header's names.

    Title lines may stand above the header, so each early line is tried with each separator. A line
    that names a wanted set of several columns is the header at once. One that names a single wanted
    column is only a candidate, since that word may also be part of a title or a cell.
    """
    filled = ((i, line) for i, line in enumerate(lines) if line.strip(f"{_SEPARATORS} \n"))
    above: list[str] = []
    single, under_a_word, advice = None, False, ""
    for number, line in islice(filled, MAX_TITLE_LINES + 1):
        for separator in _SEPARATORS if set(line) & set(_SEPARATORS) else _NO_SEPARATOR:
            names = _names(line, separator)
            matches = [columns for columns in wanted if set(columns) <= set(map(column_key, names))]
            # One word may also be in a title, or a cell of a table that has other columns.
            in_a_table = len(names) > 1 and any(
                sum(map(bool, _names(title, separator))) >= len(names) for title in above
            )
            if any(len(columns) > 1 for columns in matches):
                return number, separator, names
            if matches and in_a_table:
                advice = advice or f". If line {number + 1} is the header, remove those above it"
            # A title that is a column's name stands over a wider header.
            elif matches and (not single or (under_a_word and len(names) > 1)):
                single = number, separator, names
        above.append(line)
        under_a_word = bool(single and single[0] == number and sum(map(bool, single[2])) == 1)
    if single:
        return single
    needed = " or ".join(" and ".join(f"'{name}'" for name in names) for names in wanted[:3])
    raise MissingHeader(f"{source} has no header line that names {needed}{advice}")


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return list(map(str.strip, cells)) if any(cells) else []
