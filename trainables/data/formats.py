"""The rows of a file, as they are stored, each with its place."""

import re
from collections.abc import Iterator
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.data.columns import ColumnSets, LocatedRow, has_any_column_set
from trainables.data.readers.compression import COMPRESSIONS, without_compression
from trainables.data.readers.delimited import delimited_records
from trainables.data.readers.json_files import is_object, json_records
from trainables.data.readers.text import read_lines, read_text

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv")
_ARROW = (".parquet", ".arrow", ".feather")
_WORKBOOKS = (".xlsx", ".xlsm")
PLAIN_ROW_FORMATS = (*_JSON, *_DELIMITED, ".parquet")
"""The endings that are looked for first in a folder."""
DOCUMENTS = (".txt", ".md")


def format_of(path: Path) -> str:
    """`.jsonl`, for `rows.JSONL.gz`."""
    return without_compression(path).suffix.lower()


def holds_rows(path: Path) -> bool:
    return format_of(path) in (*_JSON, *_DELIMITED, *_ARROW, *_WORKBOOKS)


def file_records(path: Path, wanted: ColumnSets) -> Iterator[LocatedRow]:
    """The name's ending gives the format. A table's header has one of the `wanted` sets of keys."""
    if not (path.is_file() or path.is_dir()):
        raise BadInput(f"{path} is not {'a file' if path.exists() else 'there'}")
    # The libraries of these two take a while to import, which other formats need not pay.
    if path.is_dir() or path.suffix.lower() in _ARROW:
        from trainables.data.readers.arrow import arrow_records

        return arrow_records(path)
    if path.suffix.lower() in _WORKBOOKS:
        from trainables.data.readers.workbook import workbook_records

        return workbook_records(path, wanted)
    if (suffix := format_of(path)) in DOCUMENTS:
        return _text_records(path, wanted)
    if suffix in _DELIMITED:
        return delimited_records("".join(read_lines(path)), path, wanted)
    if suffix in _JSON:
        return json_records(path, wanted)
    raise BadInput(
        f"{path}: the name must end in one of {', '.join((*_ARROW, *_WORKBOOKS))}, or in one of "
        f"{', '.join((*_JSON, *_DELIMITED, *DOCUMENTS))}, which may be followed by one of "
        f"{', '.join(COMPRESSIONS)}; save it as one of these"
    )


def _text_records(path: Path, wanted: ColumnSets) -> Iterator[LocatedRow]:
    """One document, unless it begins as rows do: Excel names its tab-separated files `.txt`."""
    text = read_text(path)
    first = text.lstrip().partition("\n")[0]
    names = [name.strip('" ') for name in re.split(r"[\t,;|]", first[:1000])]
    tables = wanted if "\t" in first else [columns for columns in wanted if len(columns) > 1]
    if has_any_column_set(names, tables):
        return delimited_records(text, path, wanted)
    return json_records(path, wanted) if is_object(first) else iter([("line 1", {"text": text})])
