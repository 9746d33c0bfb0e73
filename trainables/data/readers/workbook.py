"""Excel workbooks. The rows are those of the one visible sheet that names the columns wanted."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from search_spaces.errors import BadInput
from trainables.data.columns import ColumnSets, LocatedRow
from trainables.data.readers.compression import check_unpacked
from trainables.data.readers.delimited import MAX_TITLE_LINES, find_header, label_cells
from trainables.data.readers.workbook_cells import displayed_text

# Far lower than for text, since a workbook's XML is slow to parse.
MAX_UNPACKED_BYTES = 200_000_000
MAX_CELLS = 5_000_000

# A row's number, and its cells.
_Row = tuple[int, list[Any]]


def workbook_records(path: Path, wanted: ColumnSets) -> Iterator[LocatedRow]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_unpacked(path, size, MAX_UNPACKED_BYTES)
        with (
            warnings.catch_warnings(action="ignore"),  # Of styles and extensions that it skips.
            closing(load_workbook(path, read_only=True, data_only=True)) as results,
            closing(load_workbook(path, read_only=True)) as formulas,
        ):
            sheets = {
                sheet.title: _filled_rows(sheet, formulas[sheet.title], path)
                for sheet in results.worksheets
                if sheet.sheet_state == "visible"
            }
            return iter(_records(sheets, path, wanted))
    except BadInput:
        raise
    # openpyxl has no error of its own for a damaged file, and lets out whatever its parsers raise.
    except Exception as error:
        raise BadInput(
            f"{path} cannot be read as a workbook ({type(error).__name__}); "
            "save it again as .xlsx, without a password"
        ) from None


def _records(sheets: dict[str, Iterator[_Row]], path: Path, wanted: ColumnSets) -> list[LocatedRow]:
    tables, refusals = {}, []
    for title, rows in sheets.items():
        if not (head := list(islice(rows, MAX_TITLE_LINES + 1))):
            continue
        try:
            lines = [_as_line(cells) for _, cells in head]
            at, _, _ = find_header(lines, f"{path}, sheet {title!r}", wanted)
            tables[title] = head[at:]
        except BadInput as error:
            refusals.append(error)
    if len(tables) > 1:
        names = ", ".join(map(repr, tables))
        raise BadInput(f"{path} has rows on the sheets {names}; save each in its own file")
    if refusals and not tables:
        raise refusals[0]
    records: list[LocatedRow] = []
    for title, ((_, header), *first) in tables.items():
        placed = ((f"sheet {title!r}, row {n}", cells) for n, cells in (*first, *sheets[title]))
        records += label_cells(_texts(header), placed)
    return records


def _filled_rows(results: Any, formulas: Any, path: Path) -> Iterator[_Row]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    count = 0
    for number, (row, written) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        if (count := count + max(1, len(row))) > MAX_CELLS:
            raise BadInput(f"{path} has a sheet of over {MAX_CELLS:,} cells; save it as CSV UTF-8")
        cells = [displayed_text(a, b.data_type == "f") for a, b in zip(row, written, strict=True)]
        if any(cells):
            yield number, cells


def _texts(cells: list[Any]) -> list[str]:
    return [cell if isinstance(cell, str) else "" for cell in cells]


def _as_line(cells: list[Any]) -> str:
    """So that the header is found as in a CSV file. Only a cell's start can be a name."""
    starts = [
        " ".join(text[:200].replace(";", ".").replace("|", ".").split()) for text in _texts(cells)
    ]
    csv.writer(line := io.StringIO()).writerow(starts)
    return line.getvalue()
