"""Column names, as people type them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

# Where a row is in its file, and the row as it is stored.
LocatedRow = tuple[str, Any]
# The sets of columns that would do.
ColumnSets = Sequence[Collection[str]]
# The last is pandas' for an index.
_NAME = re.compile(r"[\w-]{1,30}( [\w-]{1,20})?|Unnamed: \d+")


def number_rows(rows: Iterable[Any]) -> Iterator[LocatedRow]:
    return ((f"row {i}", row) for i, row in enumerate(rows))


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Paraphrased answer ` is `paraphrased_answer`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def has_any_column_set(names: Iterable[str], wanted: ColumnSets) -> bool:
    """Whether these columns include one of the wanted sets."""
    keys = set(map(column_key, names))
    return any(keys.issuperset(columns) for columns in wanted)


def format_names(names: Iterable[str]) -> str:
    """Column names for a message, or "…" if they might be a private row mistaken for a header."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:20]) if all(map(_NAME.fullmatch, distinct)) else "…"
