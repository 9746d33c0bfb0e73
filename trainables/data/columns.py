"""Column names, as people type them."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

# Where a row is in its file, and the row as it is stored.
Located = tuple[str, Any]
# The sets of columns that would do.
Wanted = Sequence[Collection[str]]
# The last is pandas' for an index.
_NAME = re.compile(r"[\w-]{1,30}( [\w-]{1,20})?|Unnamed: \d+")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Paraphrased answer ` is `paraphrased_answer`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def names_any(names: Iterable[str], wanted: Wanted) -> bool:
    """Whether these columns include one of the wanted sets."""
    keys = set(map(column_key, names))
    return any(keys.issuperset(each) for each in wanted)


def listed(names: Iterable[str]) -> str:
    """For a message. If any is unlike a name, all may be a private row, taken for a header."""
    shown = list(dict.fromkeys(names))
    return ", ".join(shown[:20]) if all(map(_NAME.fullmatch, shown)) else "…"
