"""What the four benchmarks have in common: documents of a length, with questions about each."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from search_spaces.schema.benchmarks.long_context import DocumentSettings
from trainables.benchmarks.sample import Sample, Values, pooled_mean
from trainables.interfaces import Example, ExampleScores, Predictor, Prompt

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder

# A tokenizer takes hundreds of bytes for each token of the text that it is given at once.
_SLICE = re.compile(r"(?s).{1,20000}\S{0,200}")


@dataclass(frozen=True)
class Query:
    """A question about a document, with its gold answer and any options to choose from."""

    prompt: Prompt
    answer: str
    options: tuple[str, ...] = ()
    task: str = ""


@dataclass(frozen=True)
class Document:
    """A long text, and the questions that are asked about it."""

    text: str
    queries: tuple[Query, ...]


class Suite(ABC):
    """One long-context data set: documents of a given length, and a way to score their questions.

    Both the `long_context` task and the `streamed_context` benchmark use suites. Building one reads
    no data. Lengths are in the tokens of `chat`.
    """

    metric: ClassVar[str] = "accuracy"
    mode: ClassVar[Literal["max", "min"]] = "max"
    published_new_tokens: ClassVar[int] = 128

    def __init__(self, name: str, settings: DocumentSettings) -> None:
        self.name, self.settings = name, settings
        self.new_tokens = settings.max_new_tokens or self.published_new_tokens

    @abstractmethod
    def documents(self, length: int, chat: "ChatEncoder") -> Iterator[Document]: ...

    @abstractmethod
    def count(self, length: int, chat: "ChatEncoder") -> int:
        """How many questions that length has, found without building its documents."""

    @abstractmethod
    def data(self) -> Any:
        """All that the suite reads, as a JSON-like value to be hashed."""

    def count_too_long(self, chat: "ChatEncoder") -> int:
        """Questions left out because their document is longer than every length."""
        return 0

    def reductions(self) -> list[str]:
        shorter = self.metric == "accuracy" and self.new_tokens < self.published_new_tokens
        return [f"answers of {self.new_tokens} tokens, not {self.published_new_tokens}"] * shorter

    def score_queries(
        self, predictor: Predictor, queries: Sequence[Query], chat: "ChatEncoder"
    ) -> list[ExampleScores]:
        replies = predictor.generate([query.prompt for query in queries], self.new_tokens)
        return list(map(self.score_reply, queries, replies))

    def score_reply(self, query: Query, reply: str) -> ExampleScores:
        scores = {"correct": self.is_right(query, reply), "answer": query.answer}
        return scores | {"generation": reply} | ({"task": query.task} if query.task else {})

    def is_right(self, query: Query, reply: str) -> bool:
        return query.answer.lower() in reply.lower()

    def tokens(self, document: Document, chat: "ChatEncoder") -> int:
        """The document's length in tokens, with its longest question and answer."""
        *earlier, last = _SLICE.findall(document.text) or [""]

        def needed(query: Query) -> int:
            question = f"{last}\n\n{query.prompt.question}"
            if self.metric == "perplexity":
                return len(chat.encode(Example(question, query.answer)).ids)
            return len(chat.prompt(replace(query.prompt, question=question))) + self.new_tokens

        return sum(token_count(chat, text) for text in earlier) + max(map(needed, document.queries))


class FixedDocumentSuite(Suite):
    """Documents that have their own lengths. Each counts under the first length that holds it."""

    def __init__(self, name: str, settings: DocumentSettings) -> None:
        super().__init__(name, settings)
        self._by_length = lru_cache(maxsize=1)(self._sort_by_length)

    @cached_property
    @abstractmethod
    def all_documents(self) -> Sequence[Document]: ...

    def documents(self, length: int, chat: "ChatEncoder") -> Iterator[Document]:
        left = self.settings.rows
        for document in self._by_length(chat).get(length, ()):
            if queries := document.queries[:left]:
                yield replace(document, queries=queries)
            left = left and left - len(queries)

    def count(self, length: int, chat: "ChatEncoder") -> int:
        return sum(len(document.queries) for document in self.documents(length, chat))

    def count_too_long(self, chat: "ChatEncoder") -> int:
        return sum(len(document.queries) for document in self._by_length(chat).get(None, ()))

    def data(self) -> Any:
        return self.all_documents

    def reductions(self) -> list[str]:
        rows, total = self.settings.rows, sum(len(doc.queries) for doc in self.all_documents)
        notes = [f"at most {rows} questions a length"] if rows and rows < total else []
        return notes + super().reductions()

    def _sort_by_length(self, chat: "ChatEncoder") -> dict[int | None, list[Document]]:
        by_length: dict[int | None, list[Document]] = {}
        for document in self.all_documents:
            tokens = self.tokens(document, chat)
            length = next((n for n in self.settings.lengths if tokens <= n), None)
            by_length.setdefault(length, []).append(document)
        return by_length


def token_count(chat: "ChatEncoder", text: str) -> int:
    return len(chat.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def pooled_score(sample: Sample, splits: list[str]) -> Values:
    """Accuracy over those splits' questions, or perplexity over their answers' tokens."""
    if not sample.has(splits[0], "nll"):
        return pooled_mean(sample, splits, "correct")
    nll, tokens = (np.sum([sample.total(s, key) for s in splits], 0) for key in ("nll", "tokens"))
    return np.exp(np.minimum(nll / tokens, 700))  # A collapsed model keeps a finite score.
