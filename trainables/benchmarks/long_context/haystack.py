"""Text to hide facts in, and how much of it makes a document of a length."""

import math
import random
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from wonderwords import RandomWord

from search_spaces.errors import BadInput
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.long_context.suite import Document
from trainables.data.formats import holds_rows
from trainables.data.hub import hub_rows
from trainables.data.readers.text import read_text
from trainables.data.rows import TextRow, read_rows

ESSAYS = "baber/paul_graham_essays"
# Text without full stops is still cut into pieces that a short document can be filled with.
_SENTENCE = re.compile(r"(?:\S*[^\s.?!] ){0,100}\S+")


@cache
def words(category: str) -> list[str]:
    """The adjectives or nouns that RULER draws its keys from, without those of several words."""
    return RandomWord(enhanced_prefixes=False).filter(include_categories=[category], regex="[a-z]+")


def invented_sentences(count: int, generator: random.Random) -> list[str]:
    draws = ([generator.choice(words(k)) for k in ("adjective", "noun") * 2] for _ in range(count))
    return ["The {} {} is near the {} {}.".format(*drawn) for drawn in draws]


def filler_sentences(filler: str | None) -> list[str]:
    if filler == GENERATED:
        return invented_sentences(2000, random.Random(0))
    if filler is None:
        advice = "Set `filler` to a file of text, or to `generated`"
        text = " ".join(row.text for row in hub_rows(ESSAYS, TextRow, advice=advice))
    elif holds_rows(Path(filler)):
        text = " ".join(row.text for row in read_rows(Path(filler), TextRow))
    else:
        text = read_text(Path(filler))
    if not (sentences := _SENTENCE.findall(" ".join(text.split()))):
        raise BadInput(f"filler: {filler} holds no text")
    return sentences


def hide_facts(
    facts: Sequence[str], depths: Sequence[float], filler: Sequence[str], start: int, count: int
) -> str:
    """`count` sentences of the filler, from `start`, with the facts inserted in their order.

    A depth runs from 0, the beginning, to 1, the end. The filler repeats if it is too short.
    """
    sentences = [filler[i % len(filler)] for i in range(start, start + count)]
    for fact, depth in reversed(list(zip(facts, sorted(depths), strict=True))):
        sentences.insert(int(depth * count), fact)
    return " ".join(sentences)


def fill_to_length(
    build: Callable[[int], Document], tokens: Callable[[Document], int], length: int
) -> Document | None:
    """The document `build(n)` with as many filler sentences n as fit in `length`, to within 1%.

    Tokenizing a long document is slow, so each next n is extrapolated from the last size, and kept
    between the largest n that fitted and the smallest that did not. The result is None if the
    document is too long even without filler.
    """
    best = build(0)
    if (bare := tokens(best)) > length:
        return None
    fits, too_many, count = 0, length + 1, 4
    while True:
        size = tokens(document := build(count))
        if size <= length:
            fits, best = count, document
        else:
            too_many = count
        if too_many - fits == 1 or 0.99 * length <= size <= length:
            return best
        guess = math.floor(count * (0.997 * length - bare) / max(1, size - bare))
        count = min(max(guess, fits + 1), too_many - 1)
