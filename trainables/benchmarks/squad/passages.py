"""Passages and their questions, from SQuAD's own layout, SEAL's, or a row for each question."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from search_spaces.errors import BadInput
from trainables.data.columns import Located, column_key
from trainables.data.formats import file_records
from trainables.data.hub import hub_rows
from trainables.data.json_files import parse_json
from trainables.data.rows import checked_rows
from trainables.data.text import plain_text
from trainables.data.values import row_of

_HUB = "rajpurkar/squad"
_HEADERS = (("context", "question", "answer"), ("context", "question", "answers"))

Text = Annotated[str, Field(pattern=r"\S")]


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


def _texts(given: Any) -> Any:
    """The hub has {text: […]}, SQuAD's files [{text}]."""
    if isinstance(given, str) and given.lstrip().startswith(("{", "[")):
        try:
            given = parse_json(given)
        except ValueError:
            raise ValueError("not JSON; put the answer's own text in a column `answer`") from None
    given = given.get("text") if isinstance(given, dict) else given
    listed = given if isinstance(given, list) else [given]
    if not listed:
        raise ValueError("there is none; unanswerable questions, as in SQuAD 2.0, cannot be scored")
    return [each.get("text") if isinstance(each, dict) else each for each in listed]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    title: str | None = None
    context: Text
    question: Text
    answer: Text | None = None
    answers: Annotated[tuple[Text, ...], BeforeValidator(_texts)] = ()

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
    return _grouped(hub_rows(_HUB, _Row, "plain_text", split, advice=advice))


def file_passages(path: Path) -> list[Passage]:
    whole = _one_object(path) if path.suffix.lower() == ".json" and path.is_file() else None
    records = [("the file", whole)] if whole else file_records(path, _HEADERS)
    rows = (row for place, record in records for row in _flattened(place, record, {}))
    return _grouped(checked_rows(rows, _Row, str(path)))


def generated_passages(count: int) -> list[Passage]:
    """Three facts about each of some invented towns."""
    draw, passages = random.Random(0), []
    facts = {
        "river": ["Ash", "Elm", "Oak", "Yew"],
        "trade": ["salt", "wool", "tin", "wax"],
        "flag": ["red", "blue", "gray", "pink"],
    }
    for number in range(count):
        name = "".join(draw.choice("bdklmnrt") + draw.choice("aeiou") for _ in range(2)).title()
        own = {kind: draw.choice(values) for kind, values in facts.items()}
        text = " ".join(f"Its {kind} is {value}." for kind, value in own.items())
        queries = tuple(Query(f"What is its {kind}?", (value,)) for kind, value in own.items())
        passages.append(Passage(f"{name} {number}", f"Town {number}. {text}", queries))
    return passages


def _one_object(path: Path) -> dict[str, Any] | None:
    """None for an array or JSON lines."""
    text = plain_text(path)
    try:
        return parse_json(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return None
        raise BadInput(f"{path} is not JSON: {error}") from None


def _flattened(place: str, record: Any, outer: dict[str, Any]) -> Iterator[Located]:
    """A row for each question, with the title and context of whatever holds it."""
    if not isinstance(record, dict):
        yield place, record
        return
    own = outer | row_of((column_key(key), value) for key, value in record.items())
    for key in ("data", "paragraphs", "qas", "questions"):
        if isinstance(inner := own.get(key), list):
            del own[key]
            for i, each in enumerate(inner):
                yield from _flattened(f"{place}, {key}[{i}]", each, own)
            return
    yield place, own


def _grouped(rows: Iterable[_Row]) -> list[Passage]:
    """By their text, however it is spaced. A table may give the title on one of its rows only."""
    found: dict[str, list[_Row]] = {}
    for row in rows:
        found.setdefault(" ".join(normalize("NFKC", row.context).split()), []).append(row)
    return [
        Passage(
            next((row.title for row in own if row.title), "").replace("_", " "),
            own[0].context.replace("\r\n", "\n"),
            tuple(row.query for row in own),
        )
        for own in found.values()
    ]
