"""Reading the forget, retain or holdout set."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.own_data import HubSet, Own
from trainables.benchmarks.own.kinds import Kind, Passage
from trainables.benchmarks.own.layouts import ADVICE, Layout, layout_of, layouts_for
from trainables.benchmarks.own.messages import is_empty
from trainables.data.columns import Located, Wanted
from trainables.data.formats import DOCUMENTS, file_records, format_of
from trainables.data.hub import hub_name, hub_table, table_records
from trainables.data.rows import checked_rows
from trainables.interfaces import Example

MAX_BYTES = 1_000_000_000
MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class OwnSet:
    source: str
    kind: Kind
    examples: tuple[Example, ...]
    places: tuple[str, ...]
    """Where each example is in the source."""


def read_set(settings: Own, name: str) -> OwnSet:
    try:
        return _read(getattr(settings, name), settings)
    except BadInput as error:
        advice = f". {ADVICE}" if "has no header line" in str(error) else ""
        raise BadInput(f"benchmark.{name}: {error}{advice}") from None


def _read(given: str | HubSet, settings: Own) -> OwnSet:
    layouts = layouts_for(settings.columns.model_dump(exclude_none=True))
    if isinstance(given, str) and format_of(Path(given)) in DOCUMENTS:
        layouts.append(Layout(Passage, {}, rank=3))  # A document has no columns to name.
    source, records = _opened(given, [layout.required for layout in layouts])
    filled = (each for each in _limited(records, source) if not _is_blank(each[1]))
    if (first := next(filled, None)) is None:
        raise BadInput(f"{source} is empty; it needs at least one row")
    layout = layout_of(first, layouts, source)
    places: list[str] = []

    def noted() -> Iterator[Located]:
        for place, row in chain([first], filled):
            places.append(place)
            yield place, row

    rows: list[Any] = checked_rows(noted(), layout.kind, source, layout.columns)
    made = [row.examples(settings.max_tokens) for row in rows]
    repeated = (place for place, own in zip(places, made, strict=True) for _ in own)
    return OwnSet(source, layout.kind, tuple(chain.from_iterable(made)), tuple(repeated))


def _opened(given: str | HubSet, wanted: Wanted) -> tuple[str, Iterable[Located]]:
    if isinstance(given, HubSet):
        table = hub_table(given.dataset, given.config, given.split, given.revision)
        source = hub_name(given.dataset, given.config, given.split)
        _check_size(source, len(table), 0)
        return source, table_records(table)
    if not os.path.exists(given):  # noqa: PTH110  (Path's raises on a name that is too long)
        raise BadInput(
            f"there is no file {given}. Paths count from the sweep file's folder; "
            "for a hub dataset, write {dataset: ID, split: train}"
        )
    _check_size(given, 0, Path(given).stat().st_size)
    return given, file_records(Path(given), wanted)


def _limited(records: Iterable[Located], source: str) -> Iterator[Located]:
    """Compressed text is far larger than its file."""
    size = 0
    for count, (place, row) in enumerate(records, 1):
        if isinstance(row, list) and row and isinstance(row[0], dict):  # A chat without a key.
            row = {"messages": row}
        size += sum(len(str(value)) for value in row.values()) if isinstance(row, dict) else 0
        _check_size(source, count, size)
        yield place, row


def _check_size(source: str, rows: int, size: int) -> None:
    if rows > MAX_ROWS or size > MAX_BYTES:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES:,} bytes"
        raise BadInput(f"{source} is over {limit}, and every rank holds it all; take a sample")


def _is_blank(row: Any) -> bool:
    return isinstance(row, dict) and all(
        is_empty(value) and not isinstance(value, list | dict) for value in row.values()
    )
