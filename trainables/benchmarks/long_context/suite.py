"""What the four benchmarks have in common: documents of a length, with questions about each."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from search_spaces.errors import BadInput
from search_spaces.long_context import Documents
from trainables.data.json_files import parse_json
from trainables.data.rows import Row, checked_rows, read_rows
from trainables.data.text import plain_text
from trainables.interfaces import Example, ExampleScores, Predictor, Prompt

if TYPE_CHECKING:
    from trainables.modeling.chat import Chat

# A tokenizer takes hundreds of bytes for each token of the text that it is given at once.
_SLICE = re.compile(r"(?s).{1,20000}\S{0,200}")


@dataclass(frozen=True)
class Query:
    prompt: Prompt
    answer: str
    options: tuple[str, ...] = ()
    task: str = ""


@dataclass(frozen=True)
class Document:
    text: str
    queries: tuple[Query, ...]


class Suite(ABC):
    """One of the benchmarks. Building it reads nothing."""

    metric: ClassVar[str] = "accuracy"
    published_new_tokens: ClassVar[int] = 128

    def __init__(self, name: str, settings: Documents) -> None:
        self.name, self.settings = name, settings
        self.new_tokens = settings.max_new_tokens or self.published_new_tokens

    @abstractmethod
    def documents(self, length: int, chat: "Chat") -> Iterator[Document]: ...

    @abstractmethod
    def count(self, length: int, chat: "Chat") -> int:
        """How many questions that length has, found without building its documents."""

    @abstractmethod
    def data(self) -> Any:
        """A JSON-like value of all that it reads."""

    def longer(self, chat: "Chat") -> int:
        """Questions left out because their document is longer than every length."""
        return 0

    def reductions(self) -> list[str]:
        shorter = self.metric == "accuracy" and self.new_tokens < self.published_new_tokens
        return [f"answers of {self.new_tokens} tokens, not {self.published_new_tokens}"] * shorter

    def judge(
        self, predictor: Predictor, queries: Sequence[Query], chat: "Chat"
    ) -> list[ExampleScores]:
        replies = predictor.generate([query.prompt for query in queries], self.new_tokens)
        return [
            {"correct": self.is_right(query, reply), "answer": query.answer, "generation": reply}
            | ({"task": query.task} if query.task else {})
            for query, reply in zip(queries, replies, strict=True)
        ]

    def is_right(self, query: Query, reply: str) -> bool:
        return query.answer.lower() in reply.lower()

    def tokens(self, document: Document, chat: "Chat") -> int:
        """The document's length with its longest question and answer."""
        *earlier, last = _SLICE.findall(document.text) or [""]

        def needed(query: Query) -> int:
            question = f"{last}\n\n{query.prompt.question}"
            if self.metric == "perplexity":
                return len(chat.encode(Example(question, query.answer)).ids)
            return len(chat.prompt(replace(query.prompt, question=question))) + self.new_tokens

        return sum(token_count(chat, text) for text in earlier) + max(map(needed, document.queries))


class Collection(Suite):
    """Documents that have their own lengths. Each counts under the first length that holds it."""

    @cached_property
    @abstractmethod
    def all_documents(self) -> Sequence[Document]: ...

    def documents(self, length: int, chat: "Chat") -> Iterator[Document]:
        left = self.settings.rows
        for document in self._by_length(chat).get(length, ()):
            if queries := document.queries[:left]:
                yield replace(document, queries=queries)
            left = left and left - len(queries)

    def count(self, length: int, chat: "Chat") -> int:
        return sum(len(document.queries) for document in self.documents(length, chat))

    def longer(self, chat: "Chat") -> int:
        return sum(len(document.queries) for document in self._by_length(chat).get(None, ()))

    def data(self) -> Any:
        return self.all_documents

    def reductions(self) -> list[str]:
        rows, total = self.settings.rows, sum(len(each.queries) for each in self.all_documents)
        notes = [f"at most {rows} questions a length"] if rows and rows < total else []
        return notes + super().reductions()

    def _by_length(self, chat: "Chat") -> dict[int | None, list[Document]]:
        if self._sorted[0] is not chat:
            self._sorted = chat, {}
            for document in self.all_documents:
                tokens = self.tokens(document, chat)
                length = next((n for n in self.settings.lengths if tokens <= n), None)
                self._sorted[1].setdefault(length, []).append(document)
        return self._sorted[1]

    _sorted: tuple[object, dict[int | None, list[Document]]] = (None, {})


def token_count(chat: "Chat", text: str) -> int:
    return len(chat.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def keyed_rows(path: Path, schema: type[Row]) -> list[Row]:
    """A JSON object from id to row, as LongHealth and QASPER are published, or a file of rows."""
    if path.is_dir():
        files = [each for each in path.glob("[!.]*") if each.suffix.lower() == ".json"]
        if len(files) != 1:
            raise BadInput(f"{path} holds {len(files)} .json files; name the one to read")
        path = files[0]
    if path.suffix.lower() != ".json":
        return read_rows(path, schema)
    try:
        rows = parse_json(plain_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not one JSON object or array: {error}") from None
    if not isinstance(rows, dict):
        return read_rows(path, schema)
    return checked_rows(((f"entry {key!r}", row) for key, row in rows.items()), schema, str(path))
