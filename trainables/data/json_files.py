"""JSON lines, arrays, and the objects that exporters wrap a table in."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from trainables.data.columns import Located, Wanted, column_key, listed, names_any
from trainables.data.compression import without_compression
from trainables.data.text import text_lines
from trainables.data.values import WrittenNumber, row_of

_DECODER = json.JSONDecoder(
    object_pairs_hook=row_of,
    parse_float=WrittenNumber,
    # pandas writes a missing value as NaN.
    parse_constant=lambda word: None if word == "NaN" else WrittenNumber(word),
)
_SPACE = re.compile(r"\s*")
_BETWEEN_ROWS = re.compile(r"[\s,]*")


def parse_json(text: str) -> Any:
    """As `json.loads`, but a number keeps its spelling, and a repeated key is `Unreadable`."""
    return _DECODER.decode(text)


def json_records(path: Path, wanted: Wanted = ()) -> Iterator[Located]:
    """A lone object without one of the `wanted` sets of keys is a table's wrapper, not a row."""
    head = list(islice(filter(None, map(str.strip, text_lines(path))), 2))
    is_named_lines = without_compression(path).suffix.lower() in (".jsonl", ".ndjson")
    opens_a_row = len(head) == 2 and not head[0].startswith("[") and head[0] != "{"
    if opens_a_row and (is_named_lines or is_object(head[0])):
        return _lines(path)  # Which may be too large to hold.
    return _document("".join(text_lines(path)).rstrip(), path, wanted)


def is_object(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except (ValueError, RecursionError):
        return False


def _lines(path: Path) -> Iterator[Located]:
    for number, line in enumerate(text_lines(path), 1):
        if line.strip():
            try:
                yield f"line {number}", parse_json(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, error) from None


def _document(text: str, path: Path, wanted: Wanted) -> Iterator[Located]:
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


def _array(rows: list[Any], text: str, start: int, line: int) -> Iterator[Located]:
    end = start + 1
    for i, row in enumerate(rows):
        after = _after(_BETWEEN_ROWS, text, end)
        start, line = after, line + text.count("\n", start, after)
        _, end = _DECODER.raw_decode(text, start)
        yield f"line {line}, row {i}", row


def _table(whole: dict[str, Any], path: Path, wanted: Wanted) -> list[Located]:
    """The rows of `{"data": […]}` and of pandas' orients; none if the object is itself a row."""
    if names_any(whole, wanted):
        return _by_columns(whole, wanted)
    names, data = whole.get("columns"), whole.get("data")
    if (  # orient="split"
        isinstance(names, list)
        and isinstance(data, list)
        and all(isinstance(row, list) and len(row) == len(names) for row in data)
    ):
        rows = (row_of(zip(map(str, names), row, strict=True)) for row in data)
        return [(f"data[{i}]", row) for i, row in enumerate(rows)]
    if whole and all(_is_row(row, wanted) for row in whole.values()):  # orient="index"
        return [(f"row {i}", row) for i, row in enumerate(whole.values())]
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    keys = [key for key, rows in lists.items() if any(_is_row(row, wanted) for row in rows)]
    if len(keys) > 1:
        raise BadInput(f"{path} has rows under each of {listed(keys)}; save each in its own file")
    if not (key := keys[0] if keys else "data" if "data" in lists else None):
        return []
    # What stands beside the rows, such as a system prompt, holds for each.
    fields = {name for each in wanted for name in each}
    shared = {k: v for k, v in whole.items() if k != key and column_key(k) not in fields}
    return [
        (f"{listed([key])}[{i}]", shared | row if isinstance(row, dict) and row else row)
        for i, row in enumerate(lists[key])
    ]


def _by_columns(whole: dict[str, Any], wanted: Wanted) -> list[Located]:
    """Each column a mapping from index to value, which is pandas' default, or a list."""
    columns = list(whole.values())
    if all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        indices = list(columns[0])
    elif all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        # A list of objects is one row's own value, such as its messages.
        plain = [key for key, each in whole.items() if not any(isinstance(v, dict) for v in each)]
        indices = list(range(len(columns[0]))) if names_any(plain, wanted) else []
    else:
        return []
    rows = ({name: column[index] for name, column in whole.items()} for index in indices)
    return [(f"row {i}", row) for i, row in enumerate(rows)]


def _is_row(value: Any, wanted: Wanted) -> bool:
    return isinstance(value, dict) and names_any(value, wanted)


def _after(gap: re.Pattern[str], text: str, start: int) -> int:
    found = gap.match(text, start)
    assert found
    return found.end()


def _not_json(path: Path, line: int, error: Exception) -> BadInput:
    return BadInput(
        f"{path}, line {line}: not JSON ({getattr(error, 'msg', error)}); "
        "write one object a line, or one array of objects"
    )
