"""BABILong (arXiv 2406.10149): as published, or built here from bAbI's stories."""

import random
import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.long_context import babi, haystack
from trainables.benchmarks.long_context.suite import Document, Query, Suite
from trainables.data.formats import row_files
from trainables.data.hub import hub_rows
from trainables.data.rows import read_rows
from trainables.interfaces import Prompt
from trainables.store.hashing import digest

if TYPE_CHECKING:
    from trainables.modeling.chat import Chat

HUB_ID = "RMT-team/babilong"
_PUBLISHED_ROWS = 100
_PUBLISHED_LENGTHS = {2**i * base: f"{2**i}k" for i in range(10) for base in (1000, 1024)} | {
    count * base: f"{count}M" for count in (1, 10) for base in (10**6, 2**20)
}
_LABELS = dict.fromkeys(("qa1", "qa2", "qa3", "qa4"), babi.ROOMS) | {
    "qa5": ("bill", "fred", "jeff", "mary", "apple", "football", "milk")
}
_INSTRUCTION = "The text holds some simple facts, in order of time. Answer from them, in one word."


class _Row(BaseModel):
    input: Annotated[str, Field(pattern=r"\S")]
    question: Annotated[str, Field(pattern=r"\S")]
    target: Annotated[str, Field(pattern=r"\S")]


class Babilong(Suite):
    published_new_tokens = 20

    def documents(self, length: int, chat: "Chat") -> Iterator[Document]:
        """The tasks take turns, so that any first part holds them all."""
        each = [
            self._built(task, length, chat) if self._stories else self._published(task, length)
            for task in self.settings.babilong.chosen
        ]
        return filter(None, chain.from_iterable(zip_longest(*each)))

    def count(self, length: int, chat: "Chat") -> int:
        return sum(
            len(
                self._stories[task][: self._rows]
                if self._stories
                else self._published(task, length)
            )
            for task in self.settings.babilong.chosen
        )

    def data(self) -> Any:
        if self._stories:
            return self._stories, self._filler
        return [key for key, _ in self._published_parts]

    def reductions(self) -> list[str]:
        notes = super().reductions()
        if self._stories:
            origin = "generated" if self.settings.babilong.data == GENERATED else "bAbI's"
            notes.append(f"{origin} stories hidden in other text, not the published rows")
        counts = map(len, self._stories.values())
        if (
            rows := min(self._rows, *counts, *(n for _, n in self._published_parts))
        ) < _PUBLISHED_ROWS:
            notes.append(f"{rows} of {_PUBLISHED_ROWS} rows a task and length")
        if len(tasks := self.settings.babilong.chosen) < len(_LABELS):
            notes.append(f"only {', '.join(tasks)}")
        return notes

    def is_right(self, query: Query, reply: str) -> bool:
        """The first sentence names the target, and no other label but the question's own."""
        said = re.split(r"\.|<context>|<example>", reply.lower())[0]
        return [label for label in query.options if label in said] == [query.answer]

    @property
    def _rows(self) -> int:
        return self.settings.rows or _PUBLISHED_ROWS

    @cached_property
    def _published_parts(self) -> list[tuple[str, int]]:
        """The hash and count of each task's rows at each length, which are too long to keep."""
        tasks = () if self._stories else self.settings.babilong.chosen
        parts = (
            self._published(task, length) for task in tasks for length in self.settings.lengths
        )
        return [(digest(rows), len(rows)) for rows in parts]

    @cached_property
    def _filler(self) -> list[str]:
        generated = GENERATED if self.settings.babilong.data == GENERATED else None
        return haystack.filler_sentences(self.settings.filler or generated)

    @cached_property
    def _stories(self) -> dict[str, list[babi.Story]]:
        """Empty where the rows are the published ones."""
        data = self.settings.babilong.data
        if data == GENERATED:
            generator = random.Random(self.settings.seed)
            return {"qa1": [babi.invented_story(generator) for _ in range(self._rows)]}
        if data and not Path(data).is_dir():
            raise BadInput(f"babilong.data: {data} is not a folder")
        if not (data and any(Path(data).glob("qa*_test.txt"))):
            return {}
        return {
            task: babi.read_stories(_one_file(Path(data), f"{task}_*test.txt"))
            for task in self.settings.babilong.chosen
        }

    def _built(self, task: str, length: int, chat: "Chat") -> Iterator[Document]:
        """As in BABILong, a story that is itself too long is passed over."""

        def build(row: int, story: babi.Story, count: int) -> Document:
            generator = random.Random(f"{self.settings.seed}/{task}/{length}/{row}")
            depths = [generator.random() for _ in story.facts]
            start = generator.randrange(len(self._filler))
            text = haystack.hidden(story.facts, depths, self._filler, start, count)
            return _document(task, text, story.question, story.target)

        tokens = partial(self.tokens, chat=chat)
        numbered = enumerate(self._stories[task])
        documents = (haystack.filled(partial(build, *each), tokens, length) for each in numbered)
        return islice(filter(None, documents), self._rows)

    def _published(self, task: str, length: int) -> list[Document]:
        if not (name := _PUBLISHED_LENGTHS.get(length)):
            raise BadInput(
                f"lengths: BABILong is published at 1k, 2k, 4k and so on to 512k, 1M and 10M, not "
                f"at {length}; choose among those, or set babilong.data to bAbI's folder"
            )
        if data := self.settings.babilong.data:
            rows = read_rows(_one_file(Path(data), f"**/{task}/{name}.*"), _Row)
        else:
            advice = "Download its files and set babilong.data=FOLDER"
            rows = hub_rows(HUB_ID, _Row, name, task, advice=advice)
        kept = rows[: self.settings.rows]
        return [_document(task, row.input, row.question, row.target) for row in kept]


def _document(task: str, text: str, question: str, target: str) -> Document:
    labels = tuple(label for label in _LABELS[task] if label not in question.lower())
    if (answer := target.strip().lower()) not in labels:
        raise BadInput(
            f"babilong.data: a question of {task} has a target that no reply could match; it "
            f"must be one of {', '.join(_LABELS[task])}, and not be in the question itself"
        )
    prompt = Prompt(f"{_INSTRUCTION}\n{question.strip()}")
    return Document(text.strip(), (Query(prompt, answer, labels, task),))


def _one_file(folder: Path, pattern: str) -> Path:
    paths = list(folder.glob(pattern))
    found = row_files(paths) or [path for path in paths if path.suffix.lower() == ".txt"]
    if len(found) != 1:
        raise BadInput(f"babilong.data: {folder} must hold one {pattern}, and has {len(found)}")
    return found[0]
