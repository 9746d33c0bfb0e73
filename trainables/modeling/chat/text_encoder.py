"""Text to token ids, with nothing added after it and control over where tokens may join."""

import re
from typing import Any

from trainables.modeling.forward.packing import Ids

SEAM = "\ufdd0"
"""A mark that no token spans, and that gives no token. Unicode reserves it for internal use."""
_TAG = re.compile(r"[<\[].+[>\]]\Z")


class TextEncoder:
    """Wraps a transformers tokenizer, which would add special tokens of its own accord.

    Text may hold `SEAM` where tokens must not join, as in a special token's name that is to be read
    as ordinary characters.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        names = {*tokenizer.all_special_tokens, *(t.content for t in added if t.special)}
        self._special = _any_of(names)
        self.markers = _any_of(names | {t.content for t in added if _TAG.match(t.content)})
        """Matches any special token, and any added one that is written as a tag."""
        bare, with_special = self._ids("a"), tuple(tokenizer("a")["input_ids"])
        self.bos_ids: Ids = with_special[: with_special.index(bare[0])] if bare else ()
        """What the tokenizer puts before every text, such as a beginning-of-text token."""

    def encode(self, text: str) -> Ids:
        first, *others = text.split(SEAM)
        return sum(map(self.encode_continuation, others), self._ids(first))

    def encode_with_bos(self, text: str) -> Ids:
        """With `bos_ids`, once. An end token that the tokenizer would append is left out."""
        ids = self.encode(text)
        return ids if ids[: len(self.bos_ids)] == self.bos_ids else self.bos_ids + ids

    def encode_continuation(self, text: str) -> Ids:
        """Encode text that follows other text. Alone, SentencePiece would prepend a space."""
        for anchor in "\n0.":
            before, both = self._ids(anchor), self._ids(anchor + text)
            if before and both[: len(before)] == before:
                return both[len(before) :]
        return self._ids(text)

    def escape_special_tokens(self, text: str) -> str:
        """The same text, in which `encode` reads the name of a special token as its characters."""
        return self._special.sub(lambda name: name[0][0] + SEAM + name[0][1:], text)

    def _ids(self, text: str) -> Ids:
        return tuple(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def _any_of(names: set[str]) -> re.Pattern[str]:
    longest_first = sorted(filter(str.strip, names), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)))
