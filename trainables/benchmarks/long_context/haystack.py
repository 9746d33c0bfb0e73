"""Text to hide facts in, and how much of it makes a document of a length."""

import math
import random
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel
from wonderwords import RandomWord

from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.long_context.suite import Document
from trainables.data.formats import holds_rows
from trainables.data.hub import hub_rows
from trainables.data.rows import read_rows
from trainables.data.text import plain_text

ESSAYS = "baber/paul_graham_essays"
# Text without full stops is still cut into pieces that a short document can be filled with.
_SENTENCE = re.compile(r"(?:\S*[^\s.?!] ){0,100}\S+")


class _Text(BaseModel):
    text: str


@cache
def words(kind: str) -> list[str]:
    """The adjectives or nouns that RULER draws its keys from, without those of several words."""
    return RandomWord(enhanced_prefixes=False).filter(include_categories=[kind], regex="[a-z]+")


def invented_sentences(count: int, generator: random.Random) -> list[str]:
    draws = ([generator.choice(words(k)) for k in ("adjective", "noun") * 2] for _ in range(count))
    return ["The {} {} is near the {} {}.".format(*drawn) for drawn in draws]


def filler_sentences(filler: str | None) -> list[str]:
    if filler == GENERATED:
        return invented_sentences(2000, random.Random(0))
    if filler is None:
        advice = "Set `filler` to a file of text, or to `generated`"
        text = " ".join(row.text for row in hub_rows(ESSAYS, _Text, advice=advice))
    elif holds_rows(Path(filler)):
        text = " ".join(row.text for row in read_rows(Path(filler), _Text))
    else:
        text = plain_text(Path(filler))
    if not (sentences := _SENTENCE.findall(" ".join(text.split()))):
        raise BadInput(f"filler: {filler} holds no text")
    return sentences


def hidden(
    facts: Sequence[str], depths: Sequence[float], filler: Sequence[str], start: int, count: int
) -> str:
    """The facts, at rising depths from 0 to 1 among `count` sentences of the filler, repeated."""
    sentences = [filler[i % len(filler)] for i in range(start, start + count)]
    for fact, depth in reversed(list(zip(facts, sorted(depths), strict=True))):
        sentences.insert(int(depth * count), fact)
    return " ".join(sentences)


def filled(
    build: Callable[[int], Document], tokens: Callable[[Document], int], length: int
) -> Document | None:
    """`build(n)` with as many sentences as fit in `length`, to 1%; None if none is too many."""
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
