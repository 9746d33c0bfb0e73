"""LongHealth (arXiv 2401.14490): five-option questions about a fictitious patient's notes."""

import random
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from search_spaces.errors import BadInput
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.long_context import haystack
from trainables.benchmarks.long_context.suite import Document, FixedDocumentSuite, Query
from trainables.data.rows import RowModel, read_keyed_rows
from trainables.interfaces import Prompt

_PUBLISHED_ROWS = 400


class _Question(RowModel, str_strip_whitespace=True):
    question: Annotated[str, Field(min_length=1)]
    answer_a: str
    answer_b: str
    answer_c: str
    answer_d: str
    answer_e: str
    correct: str

    @property
    def options(self) -> tuple[str, ...]:
        return self.answer_a, self.answer_b, self.answer_c, self.answer_d, self.answer_e

    @model_validator(mode="after")
    def _is_an_option(self) -> Self:
        if self.correct.lower() not in map(str.lower, self.options):
            raise ValueError("`correct` must be the text of an option")
        return self


class _Patient(BaseModel):
    name: str
    texts: Annotated[dict[str, str], Field(min_length=1)]
    questions: Annotated[list[_Question], Field(min_length=1)]


class LongHealth(FixedDocumentSuite):
    @cached_property
    def all_documents(self) -> Sequence[Document]:
        if not (data := self.settings.longhealth.data):
            raise BadInput(
                "LongHealth is not on the hub; set longhealth.data to benchmark_v5.json, from "
                "the GitHub repository kbressem/LongHealth"
            )
        if data == GENERATED:
            patients = [_invent_patient(i, self.settings.seed) for i in range(6)]
        else:
            patients = read_keyed_rows(Path(data), _Patient, "longhealth.data")
        return list(map(_document, patients))

    def reductions(self) -> list[str]:
        total = sum(len(document.queries) for document in self.all_documents)
        notes = [f"{total} questions, not {_PUBLISHED_ROWS}"] * (total != _PUBLISHED_ROWS)
        if self.settings.longhealth.data == GENERATED:
            notes = ["generated patients, not the published ones"]
        return notes + super().reductions()

    def is_right(self, query: Query, reply: str) -> bool:
        """The option most like the reply's span, as in Cartridges. A tie chooses none."""
        span = reply.partition("</answer>")[0].strip().lower()
        options = map(str.lower, query.options)
        likeness = {option: SequenceMatcher(None, span, option).ratio() for option in options}
        right_likeness = likeness.pop(query.answer.lower())
        return right_likeness > max(likeness.values(), default=0)


def _document(patient: _Patient) -> Document:
    def query(row: _Question) -> Query:
        lines = [f"About the patient {patient.name}: {row.question}", "Options:", *row.options]
        lines.append("Copy the right option between <answer> and </answer>.")
        return Query(Prompt("\n".join(lines), "<answer>"), row.correct, row.options)

    text = "\n\n".join([f"Notes on the patient {patient.name}.", *patient.texts.values()])
    return Document(text, tuple(map(query, patient.questions)))


def _invent_patient(number: int, seed: int) -> _Patient:
    generator = random.Random(f"{seed}/{number}")
    texts, questions = {}, []
    for sign in ("pulse", "weight", "age"):
        values = list(map(str, generator.sample(range(50, 100), 5)))
        correct, notes = generator.choice(values), haystack.invented_sentences(3**number, generator)
        texts[sign] = " ".join([f"The patient's {sign} is {correct}.", *notes])
        options = {f"answer_{letter}": v for letter, v in zip("abcde", values, strict=True)}
        questions.append(_Question(question=f"What is the {sign}?", correct=correct, **options))
    return _Patient(name=f"Fictitious {number + 1}", texts=texts, questions=questions)
