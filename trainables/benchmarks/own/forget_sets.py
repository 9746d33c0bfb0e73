"""Several forget sets as one, which remembers the rows of each."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from search_spaces.errors import BadInput
from trainables.benchmarks.own.row_sets import OwnSet, row_key
from trainables.benchmarks.own.row_types import Passage


def join_sets(sets: Sequence[OwnSet]) -> tuple[OwnSet, list[list[int]]]:
    """The rows of all the sets, and the numbers that each set's rows have among them.

    A row that an earlier set has too is not added again, so Original learns it no more often.
    """
    first = sets[0]
    if len(sets) == 1:
        return first, [list(range(len(first.examples)))]
    known: dict[tuple[str, ...], int] = {}
    kept: list[tuple[OwnSet, int]] = []
    numbers: list[list[int]] = []
    for position, one in enumerate(sets, 1):
        if (one.row_type is Passage) != (first.row_type is Passage):
            raise BadInput(
                f"benchmark.forget: {one.source} is {one.row_type.title}, but {first.source} is "
                f"{first.row_type.title}, so their scores would not compare. Give the same kind"
            )
        # Reports show these places, and name no file.
        one = replace(one, places=tuple(f"{place} (set {position})" for place in one.places))
        keys, own = list(map(row_key, one.examples)), []
        for row, key in enumerate(keys):
            own.append(known.get(key, len(kept)))
            kept += [(one, row)] * (key not in known)
        known = dict(zip(keys, own, strict=True)) | known
        numbers.append(own)
    by_row: dict[str, Any] = {
        name: tuple(values[row] if (values := getattr(one, name)) else None for one, row in kept)
        for name in (field.name for field in fields(OwnSet))
        if any(isinstance(values := getattr(one, name), tuple) and values for one in sets)
    }
    has_groups = any(one.has_group_column for one in sets)
    return replace(first, source="benchmark.forget", has_group_column=has_groups, **by_row), numbers
