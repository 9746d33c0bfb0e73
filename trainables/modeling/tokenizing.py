"""Text to token ids, with nothing added after it and control over where tokens may join."""

import re
from typing import Any

from trainables.modeling.packing import Ids

SEAM = "\ufdd0"
"""No token spans this mark, and it has none itself. Unicode reserves it for such private use."""
_TAG = re.compile(r"[<\[].+[>\]]\Z")


class Tokenizing:
    """Wraps a transformers tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        names = {*tokenizer.all_special_tokens, *(each.content for each in added if each.special)}
        self._special = _any_of(names)
        self.markers = _any_of(names | {each.content for each in added if _TAG.match(each.content)})
        """Matches any special token, and any added one that is written as a tag."""
        bare, dressed = self._ids("a"), tuple(tokenizer("a")["input_ids"])
        self.start: Ids = dressed[: dressed.index(bare[0])] if bare else ()
        """What the tokenizer puts before every text, such as a beginning-of-text token."""

    def ids(self, text: str) -> Ids:
        first, *others = text.split(SEAM)
        return (*self._ids(first), *(token for part in others for token in self.following(part)))

    def started(self, text: str) -> Ids:
        """With `start`, once. An end token that the tokenizer would append is left out."""
        ids = self.ids(text)
        return ids if ids[: len(self.start)] == self.start else self.start + ids

    def following(self, text: str) -> Ids:
        """For text that goes on from other text. Alone, SentencePiece would give it a space."""
        for anchor in "\n0.":
            before, both = self._ids(anchor), self._ids(anchor + text)
            if before and both[: len(before)] == before:
                return both[len(before) :]
        return self._ids(text)

    def literal(self, text: str) -> str:
        """The same text, in which `ids` reads the name of a special token as its characters."""
        return self._special.sub(lambda name: name[0][0] + SEAM + name[0][1:], text)

    def _ids(self, text: str) -> Ids:
        return tuple(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def _any_of(names: set[str]) -> re.Pattern[str]:
    longest_first = sorted(filter(str.strip, names), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)))
