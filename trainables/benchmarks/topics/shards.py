"""A corpus's files, read a few rows at a time. Arrow files are mapped, never loaded."""

import io
import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.topics import CorpusColumns
from trainables.data.columns import column_key
from trainables.data.readers.arrow import arrow_batches
from trainables.data.values import Unreadable, build_row

# Its place in the file (a line from 1, or a row from 0), and its id, topic and text as stored.
Record = tuple[int, Any, Any, Any]

_TABLES = (".arrow", ".feather", ".parquet")
_LINES = tuple(kind + packed for kind in (".jsonl", ".ndjson") for packed in ("", ".gz", ".zst"))
_USUAL_NAMES = {
    "id": ("doc_id", "id"),
    "topic": ("weborganizer_topic", "topic"),
    "text": ("text",),
}
_DECODER = json.JSONDecoder(object_pairs_hook=build_row)
_ROWS_AT_ONCE = 512


def find_shards(path: Path) -> list[Path]:
    endings = _TABLES + _LINES
    if path.is_file():
        if not path.name.lower().endswith((*endings, ".json")):
            raise BadInput(f"{path}: a corpus's name must end in one of {', '.join(endings)}")
        return [path]
    shards = [
        file
        for file in sorted(path.rglob("*"))
        if file.name.lower().endswith(endings) and file.is_file()
        # `datasets` leaves the results of `map` and `filter` beside a saved dataset.
        if not any(part.startswith((".", "cache-")) for part in file.relative_to(path).parts)
    ]
    if not shards:
        cause = "holds no Arrow, Parquet or JSON-lines file" if path.is_dir() else "does not exist"
        raise BadInput(f"benchmark.data: {path} {cause}; name the corpus's file or folder")
    return shards


def place_in(path: Path, place: int) -> str:
    return f"{path}, {'row' if path.suffix.lower() in _TABLES else 'line'} {place}"


def records(
    path: Path, columns: CorpusColumns, only: Sequence[int] | None = None
) -> Iterator[Record]:
    """Every record in the file's order, or `only` those at these rising places."""
    read = _table_records if path.suffix.lower() in _TABLES else _line_records
    try:
        yield from read(path, columns, only)
    except UnicodeError as error:
        raise BadInput(f"{path} cannot be read as UTF-8 text: {error}") from None
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"{path} is damaged, or is not what its name says: {error}") from None


def _line_records(
    path: Path, columns: CorpusColumns, only: Sequence[int] | None
) -> Iterator[Record]:
    wanted, keys = only and set(only), None
    names: tuple[Any, ...] = ()
    with io.TextIOWrapper(pa.input_stream(path, buffer_size=2**20), "utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if (wanted and number not in wanted) or line.isspace():
                continue
            try:
                row = _DECODER.decode(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise BadInput(f"{path}, line {number}: not a JSON object; write one on each line")
            if row.keys() != keys:
                keys = row.keys()
                names = _column_names(tuple(row), columns, f"{path}, line {number}")
            for key in names:
                if isinstance(value := row.get(key), Unreadable):
                    raise BadInput(f"{path}, line {number}: column '{key}': {value.cause}")
            name, topic, text = map(row.get, names)
            yield number, name, topic, text


def _table_records(
    path: Path, columns: CorpusColumns, only: Sequence[int] | None
) -> Iterator[Record]:
    start, wanted = 0, np.array(only or ())
    for batch in _batches(path, columns):
        names = _column_names(tuple(batch.schema.names), columns, str(path))
        end = start + len(batch)
        if only:
            low, high = wanted.searchsorted([start, end])
            # Not `take`, which has no kernel for every type of text.
            parts = [(place, 1) for place in only[low:high]]
        else:
            parts = [(place, _ROWS_AT_ONCE) for place in range(start, end, _ROWS_AT_ONCE)]
        for place, rows in parts:
            part = batch.slice(place - start, rows)
            values = (part[name].to_pylist() if name else repeat(None) for name in names)
            yield from zip(range(place, place + len(part)), *values, strict=False)
        start = end


def _batches(path: Path, columns: CorpusColumns) -> Iterator[Any]:
    if path.suffix.lower() == ".parquet":
        # Unbuffered, a whole row group would be read at once, however large.
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            names = filter(None, _column_names(tuple(file.schema_arrow.names), columns, str(path)))
            yield from file.iter_batches(_ROWS_AT_ONCE, columns=list(names), use_threads=False)
        return
    yield from arrow_batches(path)


@lru_cache(maxsize=16)
def _column_names(present: tuple[str, ...], columns: CorpusColumns, where: str) -> tuple[Any, ...]:
    """The file's own names for the id, topic and text. It need have no id."""
    by_key, names = {column_key(name): name for name in present}, []
    for role, usual in _USUAL_NAMES.items():
        chosen = getattr(columns, role)
        wanted = (column_key(chosen),) if chosen else usual
        names.append(next((by_key[key] for key in wanted if key in by_key), None))
        if names[-1] is None and (chosen or role != "id"):
            raise BadInput(
                f"{where}: there is no column {' or '.join(map(repr, wanted))}, only "
                f"{', '.join(present)}; set benchmark.columns.{role}"
            )
    return tuple(names)
