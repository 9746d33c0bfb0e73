"""The stored scores of a sequence of requests.

A row's split begins with the request after which it was scored, as in `after2/forget`. A row that
tests some requests lists their numbers, from 1, so metrics need no data. Any other row, such as a
retain row, counts for every request.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from trainables.interfaces import ExampleScores, RowId

_AFTER, _REQUESTS = "after", "in_requests"

Rows = Sequence[ExampleScores]


def with_requests(rows: Rows, tests: Sequence[Collection[RowId]]) -> list[ExampleScores]:
    """Mark each row with the requests that it tests."""
    numbers = defaultdict(list)
    for number, row_ids in enumerate(tests, 1):
        for row_id in set(row_ids):
            numbers[row_id].append(number)
    marks = (numbers.get((row["split"], row["row"])) for row in rows)
    return [row | {_REQUESTS: mark} if mark else row for row, mark in zip(rows, marks, strict=True)]


def scored_after(request: int, rows: Rows) -> list[ExampleScores]:
    return [row | {"split": f"{_AFTER}{request}/{row['split']}"} for row in rows]


def by_scoring(examples: Iterable[ExampleScores]) -> dict[int, list[ExampleScores]]:
    """The inverse of `scored_after`: the rows of each scoring, under the benchmark's splits."""
    scorings = defaultdict(list)
    for row in examples:
        after, _, split = row["split"].partition("/")
        scorings[int(after.removeprefix(_AFTER))].append(row | {"split": split})
    return dict(sorted(scorings.items()))


def tested_requests(rows: Rows) -> list[int]:
    return sorted({number for row in rows for number in row.get(_REQUESTS, ())})


def divided_splits(rows: Rows) -> set[str]:
    """The splits whose rows belong to requests."""
    return {row["split"] for row in rows if _REQUESTS in row}


def rows_of(rows: Rows, is_wanted: Callable[[int], bool]) -> list[ExampleScores]:
    """The rows that count for any of the wanted requests."""
    return [row for row in rows if _REQUESTS not in row or any(map(is_wanted, row[_REQUESTS]))]
