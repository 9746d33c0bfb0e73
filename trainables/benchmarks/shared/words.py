"""The words of a text, in any script."""

import unicodedata
from collections.abc import Iterable

import regex

# Chinese and Japanese, and what Unicode classes as needing a dictionary to find its words:
# Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{lb=SA}]&&[\p{L}\p{Nl}]--\p{lb=AI}]"
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
"""For the package `regex`. The vowels of Devanagari, for one, are marks, which `re` splits at."""


def separate_characters(text: str) -> str:
    """Where a script has no spaces, set each character apart, with its marks, as a word."""
    return _CHARACTER.sub(r" \g<0> ", text)


def fold_case(text: str) -> str:
    """Without the differences of case, width and encoding that do not make another word."""
    text = unicodedata.normalize("NFKC", text).casefold()
    # Joiners only choose a letter's shape, and İ folds to an i with a second dot.
    return regex.sub(r"[\u200c\u200d]|(?<=i)\u0307", "", text)


def split_words(text: str) -> list[str]:
    """The words of a text, in folded case and without punctuation."""
    return regex.findall(WORD, separate_characters(fold_case(text)))


def close_spaces(text: str) -> str:
    """Close the spaces that OpenUnlearning's decoding closes; transformers 5 no longer does."""
    for mark in (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re"):
        text = text.replace(f" {mark}", mark.strip())
    return text.strip()


def cut_at(text: str, stops: Iterable[str]) -> str:
    """The text before whichever of the `stops` comes first."""
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
