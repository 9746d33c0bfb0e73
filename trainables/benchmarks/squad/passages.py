"""Passages and their questions, from SQuAD's own layout, SEAL's, or a row for each question."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import BeforeValidator, model_validator

from search_spaces.errors import BadInput
from trainables.data.columns import LocatedRow, column_key
from trainables.data.formats import file_records
from trainables.data.hub import hub_rows
from trainables.data.readers.json_files import parse_json
from trainables.data.readers.text import read_text
from trainables.data.rows import RowModel, Text, validate_rows
from trainables.data.values import build_row

_HUB = "rajpurkar/squad"
_HEADERS = (("context", "question", "answer"), ("context", "question", "answers"))


@dataclass(frozen=True)
class Query:
    question: str
    answers: tuple[str, ...]
    """Any of them is right."""


@dataclass(frozen=True)
class Passage:
    title: str
    text: str
    queries: tuple[Query, ...]


def _answer_texts(value: Any) -> Any:
    """The hub has {text: […]}, SQuAD's files [{text}]."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = parse_json(value)
        except ValueError:
            raise ValueError("not JSON; put the answer's own text in a column `answer`") from None
    value = value.get("text") if isinstance(value, dict) else value
    listed = value if isinstance(value, list) else [value]
    if not listed:
        raise ValueError("there is none; unanswerable questions, as in SQuAD 2.0, cannot be scored")
    return [entry.get("text") if isinstance(entry, dict) else entry for entry in listed]


class _Row(RowModel, str_strip_whitespace=True):
    title: str | None = None
    context: Text
    question: Text
    answer: Text | None = None
    answers: Annotated[tuple[Text, ...], BeforeValidator(_answer_texts)] = ()

    @model_validator(mode="after")
    def _is_answered(self) -> "_Row":
        if not (self.answer or self.answers):
            raise ValueError("the question has no answer; fill the column `answer` or `answers`")
        return self

    @property
    def query(self) -> Query:
        answers = filter(None, (self.answer, *self.answers))
        return Query(self.question, tuple(dict.fromkeys(answers)))


def hub_passages(split: str) -> list[Passage]:
    advice = "Without the hub, set benchmark.data to a file such as SQuAD's dev-v1.1.json"
    return _group_by_passage(hub_rows(_HUB, _Row, "plain_text", split, advice=advice))


def file_passages(path: Path) -> list[Passage]:
    whole = _one_object(path) if path.suffix.lower() == ".json" and path.is_file() else None
    records = [("the file", whole)] if whole else file_records(path, _HEADERS)
    rows = (row for place, record in records for row in _flatten(place, record, {}))
    return _group_by_passage(validate_rows(rows, _Row, str(path)))


def generated_passages(count: int) -> list[Passage]:
    """Three facts about each of some invented towns."""
    rng, passages = random.Random(0), []
    facts = {
        "river": ["Ash", "Elm", "Oak", "Yew"],
        "trade": ["salt", "wool", "tin", "wax"],
        "flag": ["red", "blue", "gray", "pink"],
    }
    for number in range(count):
        name = "".join(rng.choice("bdklmnrt") + rng.choice("aeiou") for _ in range(2)).title()
        town = {topic: rng.choice(values) for topic, values in facts.items()}
        text = " ".join(f"Its {topic} is {value}." for topic, value in town.items())
        queries = tuple(Query(f"What is its {topic}?", (value,)) for topic, value in town.items())
        passages.append(Passage(f"{name} {number}", f"Town {number}. {text}", queries))
    return passages


def _one_object(path: Path) -> dict[str, Any] | None:
    """None for an array or JSON lines."""
    text = read_text(path)
    try:
        return parse_json(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return None
        raise BadInput(f"{path} is not JSON: {error}") from None


def _flatten(place: str, record: Any, outer: dict[str, Any]) -> Iterator[LocatedRow]:
    """A row for each question, with the title and context of whatever holds it."""
    if not isinstance(record, dict):
        yield place, record
        return
    fields = outer | build_row((column_key(key), value) for key, value in record.items())
    for key in ("data", "paragraphs", "qas", "questions"):
        if isinstance(inner := fields.get(key), list):
            del fields[key]
            for i, child in enumerate(inner):
                yield from _flatten(f"{place}, {key}[{i}]", child, fields)
            return
    yield place, fields


def _group_by_passage(rows: Iterable[_Row]) -> list[Passage]:
    """By their text, however it is spaced. A table may give the title on one of its rows only."""
    by_text: dict[str, list[_Row]] = {}
    for row in rows:
        by_text.setdefault(" ".join(normalize("NFKC", row.context).split()), []).append(row)
    return [
        Passage(
            next((row.title for row in group if row.title), "").replace("_", " "),
            group[0].context.replace("\r\n", "\n"),
            tuple(row.query for row in group),
        )
        for group in by_text.values()
    ]
