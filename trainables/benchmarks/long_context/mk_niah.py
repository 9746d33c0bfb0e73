"""Multi-key needle in a haystack (RULER, arXiv 2404.06654)."""

import random
import uuid
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from search_spaces.errors import BadInput
from trainables.benchmarks.long_context import haystack
from trainables.benchmarks.long_context.suite import Document, Query, Suite
from trainables.interfaces import Prompt

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder

_PUBLISHED_ROWS, _DEPTHS, _NEEDLES = 500, 40, 4


class MkNiah(Suite):
    """Finding one key's value, the needle, among others in a long text.

    `mk_niah_1` hides four needles in essays. In `mk_niah_2` the whole text is other needles, and
    `mk_niah_3` is the same with UUIDs as keys and values.
    """

    def documents(self, length: int, chat: "ChatEncoder") -> Iterator[Document]:
        for row in range(self.count(length, chat)):
            build = partial(self._document, f"{self.settings.seed}/{self.name}/{length}/{row}")
            document = haystack.fill_to_length(build, partial(self.tokens, chat=chat), length)
            if document is None:
                raise BadInput(
                    f"lengths: {self.name} takes {self.tokens(build(0), chat)} tokens with an "
                    f"empty haystack, so {length} is too short; raise it, or lower max_new_tokens"
                )
            yield document

    def count(self, length: int, chat: "ChatEncoder") -> int:
        return self.settings.rows or _PUBLISHED_ROWS

    def data(self) -> Any:
        return haystack.words("adjective"), haystack.words("noun"), self._essays

    def reductions(self) -> list[str]:
        settings, notes = self.settings, super().reductions()
        if settings.rows and settings.rows < _PUBLISHED_ROWS:
            notes.append(f"{settings.rows} of {_PUBLISHED_ROWS} rows a length")
        if settings.filler and self._essays:
            notes.append("other text than RULER's essays")
        return notes + ["a control, without the needle"] * (not settings.needle)

    @cached_property
    def _essays(self) -> list[str]:
        return haystack.filler_sentences(self.settings.filler) if self.name == "mk_niah_1" else []

    def _document(self, seed: str, count: int) -> Document:
        generator, noun = random.Random(seed), "uuid" if self.name == "mk_niah_3" else "number"
        key, value = self._pair(generator)
        depths = [step / (_DEPTHS - 1) for step in generator.sample(range(_DEPTHS), _NEEDLES)]
        place = generator.random()
        others: list[tuple[str, str]] = []
        while len(others) < (_NEEDLES - 1 if self._essays else count):
            if not {key, value} & set(pair := self._pair(generator)):
                others.append(pair)
        others.insert(at := int(place * (len(others) + 1)), (key, value))
        needles = [f"One of the special magic {noun}s for {k} is: {v}." for k, v in others]
        depths.sort()
        if not self.settings.needle:
            del needles[at], depths[min(at, _NEEDLES - 1)]
        if self._essays:
            text = haystack.hide_facts(needles, depths, self._essays, 0, count)
        else:
            text = "\n".join(needles)
        asked = f"special magic {noun} for {key} mentioned in the provided text"
        query = Query(Prompt(f"What is the {asked}?", f"The {asked} is"), value)
        return Document(f"Remember the special magic {noun}s in this text.\n{text}", (query,))

    def _pair(self, generator: random.Random) -> tuple[str, str]:
        if self.name == "mk_niah_3":
            key, value = (uuid.UUID(int=generator.getrandbits(128), version=4) for _ in range(2))
            return str(key), str(value)
        parts = (generator.choice(haystack.words(category)) for category in ("adjective", "noun"))
        return "-".join(parts), str(generator.randrange(10**6, 10**7))
