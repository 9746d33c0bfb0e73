"""Telling whether a plug-in's cautions quote its rows, which may be private. No torch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from typing import Any

from trainables.interfaces import Benchmark

# So many characters in common are a quotation. A shorter text is one if it appears whole.
_PASSAGE, _SHORTEST = 16, 3
_QUOTATION_MARK = re.compile(r"""["“„«]|(?<!\w)['‘]""")


def notes_without_quotes(notes: Sequence[str], benchmark: Benchmark) -> tuple[str, ...]:
    """The notes that put nothing in quotation marks, and share no text with any row."""
    unquoted = [note for note in notes if not _QUOTATION_MARK.search(note)]
    if not unquoted:
        return ()
    rows = [benchmark.episodes(), benchmark.test_examples(), benchmark.test_data()]
    texts = set(map(_normalize, nested_strings(rows)))
    short, corpus = [text for text in texts if _SHORTEST <= len(text) < _PASSAGE], "\n".join(texts)

    def quotes(note: str) -> bool:
        passages = (note[start : start + _PASSAGE] for start in range(len(note) - _PASSAGE + 1))
        return any(text in note for text in short) or any(text in corpus for text in passages)

    return tuple(note for note in unquoted if not quotes(_normalize(note)))


def _normalize(text: str) -> str:
    return " ".join(text.casefold().split())


def nested_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested_strings(item)
    elif is_dataclass(value):
        yield from nested_strings(getattr(value, "__dict__", {}))
