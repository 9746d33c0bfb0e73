"""Cutting a long text into rows to learn."""

import re
from collections.abc import Callable, Iterator

from trainables.interfaces import Continuation

# After a sentence or a line, after a word, and anywhere. Spaces stay with what follows them.
_CUTS = tuple(map(re.compile, (r"(?<=[.?!])(?=\s)|(?<=\S)(?=\n)", r"(?<=\S)(?=\s)", r"(?s)(?<=.)")))


def split_into_chunks(
    text: str, size: Callable[[str], int], limit: int
) -> tuple[Continuation, ...]:
    """Chunks that join to the text, each of pieces whose sizes add up to at most `limit`."""
    chunks, used = [""], 0
    for piece, needed in _pieces(text, size, limit, 0):
        if used + needed > limit and used:
            chunks.append("")
            used = 0
        chunks[-1] += piece
        used += needed
    return tuple(Continuation("", chunk) for chunk in chunks if chunk)


def split_into_sentences(text: str) -> list[str]:
    """Sentences and lines, which join to the text."""
    return _CUTS[0].split(text)


def _pieces(
    text: str, size: Callable[[str], int], limit: int, level: int
) -> Iterator[tuple[str, int]]:
    for piece in filter(None, _CUTS[level].split(text)):
        if (needed := size(piece)) > limit and level + 1 < len(_CUTS):
            yield from _pieces(piece, size, limit, level + 1)
        else:
            yield piece, needed
