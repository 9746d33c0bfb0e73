"""QASPER (arXiv 2105.03011): the perplexity of reference answers about a paper."""

import random
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.long_context import haystack
from trainables.benchmarks.long_context.suite import Document, FixedDocumentSuite, Query
from trainables.data.hub import hub_rows
from trainables.data.rows import read_keyed_rows
from trainables.interfaces import Example, ExampleScores, Predictor, Prompt

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder

HUB_ID = "allenai/qasper"
# Its main branch is a loading script, which `datasets` no longer runs.
_REVISION = "refs/convert/parquet"
_VALIDATION_ROWS = 1005


def _as_objects(value: Any) -> Any:
    """The hub turns a list of objects into an object of lists."""
    if not (isinstance(value, dict) and all(isinstance(column, list) for column in value.values())):
        return value
    return [dict(zip(value, values, strict=True)) for values in zip(*value.values(), strict=True)]


T = TypeVar("T")
Objects = Annotated[list[T], BeforeValidator(_as_objects)]


class _Answer(BaseModel):
    unanswerable: bool = False
    extractive_spans: list[str] = Field(default_factory=list)
    free_form_answer: str = ""
    yes_no: bool | None = None

    @property
    def text(self) -> str:
        if self.unanswerable:
            return "Unanswerable"
        text = ", ".join(self.extractive_spans).strip() or self.free_form_answer.strip()
        return text or {True: "Yes", False: "No", None: ""}[self.yes_no]

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text:
            raise ValueError("the answer is empty")
        return self


class _Annotation(BaseModel):
    answer: _Answer


class _Question(BaseModel):
    question: str
    answers: Annotated[Objects[_Annotation], Field(min_length=1)]


class _Section(BaseModel):
    section_name: str | None = None
    paragraphs: list[str]


class _Paper(BaseModel):
    title: str
    abstract: str
    full_text: Objects[_Section]
    qas: Annotated[Objects[_Question], Field(min_length=1)]


class Qasper(FixedDocumentSuite):
    metric, mode = "perplexity", "min"

    @cached_property
    def all_documents(self) -> Sequence[Document]:
        data = self.settings.qasper.data
        if data == GENERATED:
            return [_invent_paper(i, self.settings.seed) for i in range(6)]
        if data:
            return list(map(_document, read_keyed_rows(Path(data), _Paper, "qasper.data")))
        advice = "Download qasper-dev-v0.3.json and set qasper.data=FILE"
        papers = hub_rows(HUB_ID, _Paper, split="validation", revision=_REVISION, advice=advice)
        return list(map(_document, papers))

    def reductions(self) -> list[str]:
        total = sum(len(document.queries) for document in self.all_documents)
        notes = [f"{total} questions, not {_VALIDATION_ROWS}"] * (total < _VALIDATION_ROWS)
        if self.settings.qasper.data == GENERATED:
            notes = ["generated papers, not the published ones"]
        return notes + super().reductions()

    def score_queries(
        self, predictor: Predictor, queries: Sequence[Query], chat: "ChatEncoder"
    ) -> list[ExampleScores]:
        """The answer's own tokens count, not those that the template puts round every answer."""
        labels = [chat.encode(Example("Q", answer)).labels for answer in "A7"]
        before, after = (len(commonprefix([ids[::way] for ids in labels])) for way in (1, -1))  # noqa: RUF071
        examples = [Example(query.prompt.question, query.answer) for query in queries]
        answers = (a.logprobs[before : len(a.logprobs) - after] for a in predictor.score(examples))
        return [
            {"nll": float(-logprobs.sum()), "tokens": len(logprobs), "answer": query.answer}
            for query, logprobs in zip(queries, answers, strict=True)
        ]


def _document(paper: _Paper) -> Document:
    parts = [paper.title, paper.abstract]
    for section in paper.full_text:
        parts += [section.section_name or "", *section.paragraphs]
    queries = (Query(Prompt(row.question), row.answers[0].answer.text) for row in paper.qas)
    return Document("\n\n".join(filter(str.strip, parts)), tuple(queries))


def _invent_paper(number: int, seed: int) -> Document:
    generator = random.Random(f"{seed}/{number}")
    parts, queries = [f"Fictitious paper {number + 1}"], []
    for part in ("corpus", "model", "metric"):
        name = generator.choice(haystack.words("noun")).title()
        parts += [f"Our {part} is {name}.", *haystack.invented_sentences(3**number, generator)]
        queries.append(Query(Prompt(f"Which {part} do they use?"), name))
    return Document(" ".join(parts), tuple(queries))
