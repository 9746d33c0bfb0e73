"""Telling whether a plug-in's words quote its rows. No torch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from typing import Any

from trainables.interfaces import Benchmark

# So many characters in common are a quotation. A shorter text is one if it appears whole.
_PASSAGE, _SHORTEST = 16, 3
_QUOTATION_MARK = re.compile(r"""["“„«]|(?<!\w)['‘]""")


def harmless(notes: Sequence[str], benchmark: Benchmark) -> tuple[str, ...]:
    """The notes that put nothing in quotation marks, and share no text with any row."""
    unquoted = [note for note in notes if not _QUOTATION_MARK.search(note)]
    if not unquoted:
        return ()
    rows = [benchmark.episodes(), benchmark.test_examples(), benchmark.test_data()]
    texts = set(map(_folded, _texts(rows)))
    short, whole = [each for each in texts if _SHORTEST <= len(each) < _PASSAGE], "\n".join(texts)

    def quotes(note: str) -> bool:
        passages = (note[start : start + _PASSAGE] for start in range(len(note) - _PASSAGE + 1))
        return any(each in note for each in short) or any(each in whole for each in passages)

    return tuple(note for note in unquoted if not quotes(_folded(note)))


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif is_dataclass(value):
        yield from _texts(getattr(value, "__dict__", {}))
