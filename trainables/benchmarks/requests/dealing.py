"""Dividing what is to be forgotten among the requests."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from search_spaces.errors import BadSetting

T = TypeVar("T")


def deal(items: Sequence[T], requests: int, what: str) -> list[Sequence[T]]:
    """Consecutive runs of `items`, one for each request. Earlier requests get any extra.

    >>> deal("abcde", 2, "letters")
    ['abc', 'de']
    """
    if requests > len(items):
        raise BadSetting(
            f"benchmark.requests is {requests}, but each request needs one of the {what}, of "
            f"which there are {len(items)}; lower it, or give more",
            "benchmark.requests",
        )
    size, extra = divmod(len(items), requests)
    starts = (number * size + min(number, extra) for number in range(requests + 1))
    return [items[start:end] for start, end in pairwise(starts)]
