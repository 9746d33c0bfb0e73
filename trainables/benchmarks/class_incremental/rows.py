"""Labelled texts, from the hub, a folder or the generator."""

import csv
import io
import random
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from unicodedata import normalize

from pydantic import Field, field_validator

from search_spaces.errors import BadInput
from search_spaces.schema.settings import GENERATED
from trainables.data.columns import LocatedRow, column_key, number_rows
from trainables.data.folders import find_row_file, named_row_files
from trainables.data.formats import file_records
from trainables.data.hub import hub_name, hub_table
from trainables.data.readers.delimited import locate_cells
from trainables.data.readers.json_files import read_json
from trainables.data.readers.text import read_text
from trainables.data.rows import RowModel, Text, validate_rows

# In order of preference, since a table may hold both a class's name and its number.
_LABELS = ("label_text", "category", "intent", "l2", "label")
_TEXTS = ("content", "text")
_FILES = {"train": ["train"], "validation": ["validation", "val", "dev"], "test": ["test"]}
_OUT_OF_SCOPE = "oos"


class Row(RowModel, str_strip_whitespace=True):
    text: Text
    label: Annotated[str, Field(pattern=r"[^\s_]")]

    @field_validator("text", "label")
    @classmethod
    def _compose_accents(cls, text: str) -> str:
        return normalize("NFC", text)

    @field_validator("label")
    @classmethod
    def _label_as_words(cls, label: str) -> str:
        """`Card_arrival` and `CardArrival` are both `card arrival`."""
        return " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label).lower().split())


# `train`, `test` and, where the data set has one, `validation`.
Splits = dict[str, list[Row]]


@dataclass(frozen=True)
class PublishedDataset:
    title: str
    hub_id: str
    config: str | None
    splits: tuple[str, ...]
    classes: int
    sizes: dict[str, int]
    """Rows in a split, where we know them."""


def read_splits(data: str | None, published: PublishedDataset, classes: int) -> Splits:
    """`classes` is how many the generator invents."""
    if data == GENERATED:
        return _generate(classes)
    splits = _from_folder(Path(data)) if data else _from_hub(published)
    return {name: [r for r in rows if r.label != _OUT_OF_SCOPE] for name, rows in splits.items()}


def _from_hub(published: PublishedDataset) -> Splits:
    splits, where = {}, (published.hub_id, published.config)
    for split in published.splits:
        table = hub_table(*where, split, advice="Download its files and set benchmark.data=FOLDER")
        names = getattr(table.features.get(_first(_LABELS, table.features)), "names", [])
        splits[split] = _rows(number_rows(table), hub_name(*where, split), names, 0)
    return splits


def _from_folder(folder: Path) -> Splits:
    if (release := folder / "data_full.json").is_file():
        return _clinc_release(release)
    return {
        split: _from_file(find_row_file(folder, *stems))
        for split, stems in _FILES.items()
        if split != "validation" or named_row_files(folder, *stems)
    }


def _clinc_release(path: Path) -> Splits:
    stored = read_json(path)
    try:
        pairs = {
            split: [{"text": query, "label": label} for query, label in stored[key]]
            for split, key in {"train": "train", "validation": "val", "test": "test"}.items()
        }
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(
            f"{path} must be JSON that maps train, val and test to [text, intent] pairs: {error!r}"
        ) from None
    return {name: _rows(number_rows(rows), f"{path} ({name})") for name, rows in pairs.items()}


def _from_file(path: Path) -> list[Row]:
    listing = path.with_name("classes.txt")
    names = read_text(listing).strip().splitlines() if listing.is_file() else []
    # DBpedia-14's release has no header, and counts its classes from 1. All others count from 0.
    may_be_bare = names and path.suffix.lower() == ".csv"
    if may_be_bare and (start := re.match(r'\s*"?\d+"?([,;\t])', text := read_text(path))):
        return _rows(_bare_records(text, start[1], path), str(path), names, 1)
    wanted = [(text, label) for text in reversed(_TEXTS) for label in reversed(_LABELS)]
    return _rows(file_records(path, wanted), str(path), names, 0)


def _bare_records(text: str, separator: str, path: Path) -> Iterator[LocatedRow]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    for place, cells in locate_cells(reader, path, lines_before=0):
        if any(cells):
            if len(cells) < 3 or any(cells[3:]):
                raise BadInput(f"{path}, {place}: {len(cells)} cells, not class, title and content")
            yield place, {"label": cells[0], "text": cells[2]}


def _rows(
    located: Iterable[LocatedRow], source: str, names: list[str] | None = None, first: int = 0
) -> list[Row]:
    """Validate the rows, and replace class numbers by `names`, of which the first is `first`."""
    records = list(located)
    keys = {column_key(key) for _, row in records[:1] if isinstance(row, dict) for key in row}
    columns = {"text": _first(_TEXTS, keys), "label": _first(_LABELS, keys)}
    rows = validate_rows(records, Row, source, columns)
    numbered = [_is_whole_number(row.label) for row in rows]
    # One stray word, such as #N/A, must not turn the numbers into the classes' names.
    if 2 * sum(numbered) <= len(rows):
        return rows
    if not all(numbered):
        at = numbered.index(False)
        raise BadInput(
            f"{source}, {records[at][0]}: the class '{rows[at].label}' is not a number, "
            "as most others are; correct it"
        )
    if not names:
        raise BadInput(
            f"{source}: the classes are numbers, but the model answers in words; "
            "list their names in classes.txt beside it, one a line, from class 0"
        )
    by_number, numbers = dict(enumerate(names, first)), [int(float(row.label)) for row in rows]
    last = max(by_number)
    for (place, _), number in zip(records, numbers, strict=True):
        if not by_number.get(number, "").strip():
            raise BadInput(
                f"{source}, {place}: class {number} has no name; "
                f"the names are those of classes {first} to {last}"
            )
    # A heading above the names would give every class the name of the one before it.
    if by_number.keys() - numbers == {last}:
        raise BadInput(
            f"{source} has every class but the last one named, '{names[-1]}'; if '{names[0]}' is "
            "a heading, remove it from classes.txt, and otherwise add rows or remove that class"
        )
    return [Row(text=row.text, label=by_number[i]) for row, i in zip(rows, numbers, strict=True)]


def _is_whole_number(label: str) -> bool:
    try:
        return float(label).is_integer()
    except ValueError:
        return False


def _first(names: tuple[str, ...], present: Container[str]) -> str:
    """The first name that is present. If none is, the last, which an error then asks for."""
    return next((name for name in names if name in present), names[-1])


def _generate(classes: int) -> Splits:
    """Invented classes. Each text has a common word, and two of its class's three keywords."""
    syllables = [start + end for start in "bdfgklmnprstvz" for end in "aeiou"]
    words = [start + end for start in syllables for end in syllables]
    if 4 * classes + 20 > len(words):
        raise BadInput(f"benchmark.classes: at most {len(words) // 4 - 5} can be generated")
    generator = random.Random(0)
    generator.shuffle(words)
    common, splits = words[:20], Splits({name: [] for name in _FILES})
    for start in range(20, 20 + 4 * classes, 4):
        label, *keywords = words[start : start + 4]
        texts = [f"{a} {b} {c}" for a in common for b in keywords for c in keywords]
        drawn = iter(generator.sample(texts, 35))
        for rows, count in zip(splits.values(), (20, 5, 10), strict=True):
            rows += [Row(text=next(drawn), label=label) for _ in range(count)]
    return splits
