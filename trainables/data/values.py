"""Values that say more than their Python type: how a number was written, or why there is none."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


class WrittenNumber(float):
    """A number whose text is the file's own: `1.50`, where Python would write `1.5`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Unreadable:
    """Stands for an ambiguous value. No field accepts it, and an unused column may hold it."""

    cause: str


_REPEATED = Unreadable("its name is given twice, with different values; rename or remove one")


def build_row(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """As `dict`, but a repeated name does not silently replace the earlier value."""
    row: dict[str, Any] = {}
    for name, value in pairs:
        earlier = row.setdefault(name, value)
        if earlier is not value and earlier != value:
            row[name] = _REPEATED
    return row
