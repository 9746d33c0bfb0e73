"""JSON lines, arrays, and the objects that exporters wrap a table in."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from trainables.data.columns import (
    ColumnSets,
    LocatedRow,
    column_key,
    format_names,
    has_any_column_set,
    number_rows,
)
from trainables.data.readers.compression import without_compression
from trainables.data.readers.text import read_lines, read_text
from trainables.data.values import WrittenNumber, build_row

_DECODER = json.JSONDecoder(
    object_pairs_hook=build_row,
    parse_float=WrittenNumber,
    # pandas writes a missing value as NaN.
    parse_constant=lambda word: None if word == "NaN" else WrittenNumber(word),
)
_SPACE = re.compile(r"\s*")
_BETWEEN_ROWS = re.compile(r"[\s,]*")


def parse_json(text: str) -> Any:
    """As `json.loads`, but a number keeps its spelling, and a repeated key is `Unreadable`."""
    return _DECODER.decode(text)


def read_json(path: Path) -> Any:
    """A file that is one JSON value."""
    text = read_text(path)
    try:
        return parse_json(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}") from None


def json_records(path: Path, wanted: ColumnSets = ()) -> Iterator[LocatedRow]:
    """A lone object without one of the `wanted` sets of keys is a table's wrapper, not a row."""
    head = list(islice(filter(None, map(str.strip, read_lines(path))), 2))
    is_named_lines = without_compression(path).suffix.lower() in (".jsonl", ".ndjson")
    opens_a_row = len(head) == 2 and not head[0].startswith("[") and head[0] != "{"
    if opens_a_row and (is_named_lines or is_object(head[0])):
        return _lines(path)  # Which may be too large to hold.
    return _document("".join(read_lines(path)).rstrip(), path, wanted)


def is_object(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except (ValueError, RecursionError):
        return False


def _lines(path: Path) -> Iterator[LocatedRow]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, error) from None


def _document(text: str, path: Path, wanted: ColumnSets) -> Iterator[LocatedRow]:
    """Values one after another, as joined files and `jq` give them."""
    start, end, line = 0, 0, 1
    while end < len(text):
        is_first, after = not end, _after(_SPACE, text, end)
        start, line = after, line + text.count("\n", start, after)
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_json(path, getattr(error, "lineno", line), error) from None
        is_alone = is_first and end == len(text)
        if isinstance(value, list) and (is_alone or not value or _is_row(value[0], wanted)):
            yield from _array(value, text, start, line)
        elif isinstance(value, dict) and is_alone and (rows := _table(value, path, wanted)):
            yield from rows
        else:
            yield f"line {line}", value


def _array(rows: list[Any], text: str, start: int, line: int) -> Iterator[LocatedRow]:
    end = start + 1
    for i, row in enumerate(rows):
        after = _after(_BETWEEN_ROWS, text, end)
        start, line = after, line + text.count("\n", start, after)
        _, end = _DECODER.raw_decode(text, start)
        yield f"line {line}, row {i}", row


def _table(whole: dict[str, Any], path: Path, wanted: ColumnSets) -> list[LocatedRow]:
    """The rows of `{"data": […]}` and of pandas' orients; none if the object is itself a row."""
    if has_any_column_set(whole, wanted):
        return _by_columns(whole, wanted)
    names, data = whole.get("columns"), whole.get("data")
    if (  # orient="split"
        isinstance(names, list)
        and isinstance(data, list)
        and all(isinstance(row, list) and len(row) == len(names) for row in data)
    ):
        rows = (build_row(zip(map(str, names), row, strict=True)) for row in data)
        return [(f"data[{i}]", row) for i, row in enumerate(rows)]
    if whole and all(_is_row(row, wanted) for row in whole.values()):  # orient="index"
        return list(number_rows(whole.values()))
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    keys = [key for key, rows in lists.items() if any(_is_row(row, wanted) for row in rows)]
    if len(keys) > 1:
        raise BadInput(
            f"{path} has rows under each of {format_names(keys)}; save each in its own file"
        )
    if not (key := keys[0] if keys else "data" if "data" in lists else None):
        return []
    # What stands beside the rows, such as a system prompt, holds for each.
    fields = {name for columns in wanted for name in columns}
    shared = {k: v for k, v in whole.items() if k != key and column_key(k) not in fields}
    return [
        (f"{format_names([key])}[{i}]", shared | row if isinstance(row, dict) and row else row)
        for i, row in enumerate(lists[key])
    ]


def _by_columns(whole: dict[str, Any], wanted: ColumnSets) -> list[LocatedRow]:
    """Each column a mapping from index to value, which is pandas' default, or a list."""
    columns = list(whole.values())
    if all(isinstance(col, dict) and col.keys() == columns[0].keys() for col in columns):
        indices = list(columns[0])
    elif all(isinstance(col, list) and len(col) == len(columns[0]) for col in columns):
        # A list of objects is one row's own value, such as its messages.
        plain = [key for key, col in whole.items() if not any(isinstance(v, dict) for v in col)]
        indices = list(range(len(columns[0]))) if has_any_column_set(plain, wanted) else []
    else:
        return []
    return list(number_rows({name: column[i] for name, column in whole.items()} for i in indices))


def _is_row(value: Any, wanted: ColumnSets) -> bool:
    return isinstance(value, dict) and has_any_column_set(value, wanted)


def _after(gap: re.Pattern[str], text: str, start: int) -> int:
    match = gap.match(text, start)
    assert match
    return match.end()


def _not_json(path: Path, line: int, error: Exception) -> BadInput:
    return BadInput(
        f"{path}, line {line}: not JSON ({getattr(error, 'msg', error)}); "
        "write one object a line, or one array of objects"
    )
