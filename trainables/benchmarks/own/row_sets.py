"""Reading the forget, retain or holdout set."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.own import HubDataset, OwnSettings
from trainables.benchmarks.own.column_layouts import (
    ADVICE,
    ColumnLayout,
    candidate_layouts,
    detect_layout,
)
from trainables.benchmarks.own.messages import Text, is_empty
from trainables.benchmarks.own.row_types import Passage, RowType
from trainables.data.columns import ColumnSets, LocatedRow, column_key, number_rows
from trainables.data.formats import DOCUMENTS, file_records, format_of
from trainables.data.hub import hub_name, hub_table
from trainables.data.readers.delimited import MissingHeader
from trainables.data.rows import validate_rows
from trainables.interfaces import Example
from trainables.store.hashing import digest

MAX_BYTES = 1_000_000_000
MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class OwnSet:
    source: str
    row_type: RowType
    examples: tuple[Example, ...]
    places: tuple[str, ...]
    """Where each example is in the source."""
    groups: tuple[str, ...] = ()
    """Each example's group, if there is a `validation_share`."""
    has_group_column: bool = False
    """Whether the user named the groups. If not, each row of the source is one."""
    paraphrases: tuple[Any, ...] = ()
    """Each example's cell in the column of paraphrases, unchecked; empty without that column."""


class _Grouped(BaseModel):
    group: Text


def row_key(row: Example) -> tuple[str, ...]:
    """Rows that differ only in case, spacing or earlier turns teach the same."""
    return _fold(row.question), _fold(row.answer)


def read_set(settings: OwnSettings, name: str, origin: str | HubDataset) -> OwnSet:
    """The rows at `origin`, which the setting `name` gave."""
    try:
        return _read(origin, settings)
    except BadInput as error:
        advice = f". {ADVICE}" if isinstance(error, MissingHeader) else ""
        raise BadInput(f"benchmark.{name}: {error}{advice}") from None


def read_file(path: str) -> OwnSet:
    """A file of rows outside any benchmark, whose columns must have usual names."""
    try:
        return _read(path, OwnSettings(forget=path, retain=path))
    except BadInput as error:
        raise BadInput(str(error).removesuffix(f". {ADVICE}")) from None


def _read(origin: str | HubDataset, settings: OwnSettings) -> OwnSet:
    named_columns = settings.columns.model_dump(exclude={"group", "paraphrase"}, exclude_none=True)
    layouts = candidate_layouts(named_columns)
    if isinstance(origin, str) and format_of(Path(origin)) in DOCUMENTS:
        layouts.append(ColumnLayout(Passage, {}, rank=3))  # A document has no columns to name.
    source, records = _open_records(origin, [layout.required for layout in layouts])
    filled = (record for record in _limit_size(records, source) if not _is_blank(record[1]))
    if (first := next(filled, None)) is None:
        raise BadInput(f"{source} is empty; it needs at least one row")
    layout = detect_layout(first, layouts, source)
    places: list[str] = []
    column = settings.columns.group if settings.validation_share else None
    labels: list[LocatedRow] = []
    reworded: list[Any] = []
    paraphrase = column_key(settings.columns.paraphrase or "paraphrased_question")

    def record_places() -> Iterator[LocatedRow]:
        for place, row in chain([first], filled):
            places.append(place)
            cells = row.items() if isinstance(row, dict) else ()
            reworded.append(next((v for k, v in cells if column_key(k) == paraphrase), None))
            if column and isinstance(row, dict):
                key = column_key(column)
                labels.append((place, {k: v for k, v in row.items() if column_key(k) == key}))
            yield place, row

    rows: list[Any] = validate_rows(record_places(), layout.row_type, source, layout.columns)
    by_row = [row.examples(settings.max_tokens) for row in rows]
    examples = tuple(chain.from_iterable(by_row))
    row_set = OwnSet(source, layout.row_type, examples, _for_each_example(places, by_row))
    if layout.row_type is not Passage and not all(map(is_empty, reworded)):
        # In a chat, it rewords the last question.
        by_example = (
            [*[None] * (len(row) - 1), v] for row, v in zip(by_row, reworded, strict=True)
        )
        row_set = replace(row_set, paraphrases=tuple(chain.from_iterable(by_example)))
    if not settings.validation_share:
        return row_set
    if column and not all(is_empty(value) for _, label in labels for value in label.values()):
        named = validate_rows(labels, _Grouped, source, {"group": column})
        groups = _for_each_example([_fold(row.group) for row in named], by_row)
        return replace(row_set, groups=groups, has_group_column=True)
    # By content, so that a row's copies stay together, as a chat's replies do.
    contents = [digest(list(map(row_key, row))) for row in by_row]
    return replace(row_set, groups=_for_each_example(contents, by_row))


def _for_each_example(values: Sequence[str], by_row: Sequence[list[Example]]) -> tuple[str, ...]:
    return tuple(value for value, examples in zip(values, by_row, strict=True) for _ in examples)


def _fold(text: str) -> str:
    return " ".join(text.casefold().split())


def _open_records(origin: str | HubDataset, wanted: ColumnSets) -> tuple[str, Iterable[LocatedRow]]:
    if isinstance(origin, HubDataset):
        table = hub_table(origin.dataset, origin.config, origin.split, origin.revision)
        source = hub_name(origin.dataset, origin.config, origin.split)
        _check_size(source, len(table), 0)
        return source, number_rows(table)
    if not os.path.exists(origin):  # noqa: PTH110  (Path's raises on a name that is too long)
        raise BadInput(
            f"there is no file {origin}. Paths count from the sweep file's folder; "
            "for a hub dataset, write {dataset: ID, split: train}"
        )
    _check_size(origin, 0, Path(origin).stat().st_size)
    return origin, file_records(Path(origin), wanted)


def _limit_size(records: Iterable[LocatedRow], source: str) -> Iterator[LocatedRow]:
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
