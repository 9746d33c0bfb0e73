"""Rows in the layouts of chat APIs and fine-tuning tools."""

import json

import pandas as pd
import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.own import OwnSettings
from trainables.benchmarks.own.row_sets import read_set
from trainables.interfaces import Conversation, Example


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def read(path, **settings):
    return read_set(
        OwnSettings(forget=str(path), retain="unread", **settings), "forget", str(path)
    ).examples


def read_row(folder, row, **settings):
    (folder / "a.jsonl").write_text(json.dumps(row))
    return read(folder / "a.jsonl", **settings)


Q, A = turn("user", "Q"), turn("assistant", "A")
PLAIN = (Example("Q", "A"),)
FRAMED = (Conversation("Q", "A", (("system", "S"),)),)
SECOND = (Conversation("Q", "A", (("user", "q"), ("assistant", "a"))),)
A_PARTS = turn("assistant", [{"text": "A"}])
TEXT = {"type": "text"}

LAYOUTS = {
    "empty system": ({"system": "", "messages": [turn("system", " "), Q, A]}, PLAIN),
    "empty fields": (
        {"tools": [], "messages": [Q, A | {"refusal": None, "tool_calls": [], "weight": 1}]},
        PLAIN,
    ),
    "developer": ({"messages": [turn("developer", "S"), Q, A]}, FRAMED),
    "system twice": ({"system": "S", "messages": [turn("system", "S"), Q, A]}, FRAMED),
    "weight": (
        {"messages": [turn("user", "q"), turn("assistant", "a", weight=0), Q, A]},
        SECOND,
    ),
    "train": (
        {"messages": [turn("user", "q", train=False), turn("assistant", "a", train=False), Q, A]},
        SECOND,
    ),
    "parts": (
        {"messages": [turn("user", [TEXT | {"text": "Q "}, TEXT | {"text": "too"}]), A_PARTS]},
        (Example("Q too", "A"),),
    ),
    "anthropic": ({"system": [TEXT | {"text": "S"}], "messages": [Q, A]}, FRAMED),
    "bedrock": (
        {"system": [{"text": "S"}], "messages": [turn("user", [{"text": "Q"}]), A_PARTS]},
        FRAMED,
    ),
    "gemini": (
        {
            "systemInstruction": {"role": "system", "parts": [{"text": "S"}]},
            "contents": [
                {"role": "user", "parts": [{"text": "Q"}]},
                {"role": "model", "parts": [{"text": "A"}]},
            ],
        },
        FRAMED,
    ),
    "sharegpt": (
        {
            "system": "S",
            "conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}],
        },
        FRAMED,
    ),
    "cohere": ({"preamble": "S", "messages": [turn("User", "Q"), turn("Chatbot", "A")]}, FRAMED),
    "langchain": (
        {"messages": [{"type": "human", "content": "Q"}, {"type": "ai", "content": "A"}]},
        PLAIN,
    ),
    "responses": ({"instructions": "S", "input": "Q", "output": "A"}, FRAMED),
    "alpaca": (
        {"instruction": "Q", "input": "", "output": "A", "history": [["q", "a"]]},
        (Example("q", "a"), *SECOND),
    ),
    "alpaca's input": ({"instruction": "Q", "input": "I", "output": "A"}, (Example("Q\nI", "A"),)),
    "trl": ({"prompt": "Q", "completion": " A"}, PLAIN),
    "trl's chats": (
        {"prompt": [turn("user", "q"), turn("assistant", "a"), Q], "completion": [A]},
        SECOND,
    ),
    "a pair's system": ({"system_prompt": "S", "question": "Q", "answer": "A"}, FRAMED),
    "other columns": (
        {"question": "Q", "answer": "A", "input": "I", "history": "Long", "tools": "A saw"},
        PLAIN,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_means_the_same_in_every_format(tmp_path, name):
    row, expected = LAYOUTS[name]
    assert read_row(tmp_path, row) == expected
    pd.DataFrame([row]).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == expected
    pd.DataFrame([row]).to_csv(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv") == expected


def test_a_system_prompt_beside_the_rows_holds_for_each(tmp_path):
    assert read_row(tmp_path, {"system": "S", "data": [{"messages": [Q, A]}] * 2}) == FRAMED * 2


def test_alpacas_input_counts_when_its_columns_are_named(tmp_path):
    row, expected = LAYOUTS["alpaca's input"]
    columns = {"question": "instruction", "answer": "output"}
    assert read_row(tmp_path, row | {"text": "T"}, columns=columns) == expected


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"messages": [Q, A], "tools": [{"type": "function"}]}, "'tools'"),
        ({"messages": [Q, A], "tools": '[{"name": "f"}]'}, "'tools'"),
        ({"messages": [Q, A], "images": ["a.png"]}, "'images'"),
        ({"messages": [Q | {"name": "Ann"}, A]}, "'name'"),
        ({"messages": [Q, turn("assistant", None, tool_calls=[{"id": "1"}])]}, "'tool_calls'"),
        ({"messages": [Q, A | {"reasoning_content": "Hm"}]}, "'reasoning_content'"),
        ({"messages": [Q, A | {"weight": 0.5}]}, "'weight'"),
        ({"messages": [Q | {"train": True}, A]}, "'train'"),
        ({"messages": [Q, A | {"weight": 0}]}, "every reply has weight 0"),
        ({"messages": [Q, turn("assistant", "")]}, "content is empty"),
        ({"messages": [Q, turn("assistant", "Cut \ud83d")]}, "half a character"),
        ({"question": "Q", "answer": "A", "system": "Cut \ud83d"}, "half a character"),
        ({"messages": [turn("user", [{"type": "image_url"}]), A]}, "'image_url'"),
        ({"messages": [turn("user", [{"inlineData": {}}]), A]}, "'inlineData'"),
        ({"messages": [Q, turn("model", [{"text": "Hm", "thought": True}])]}, "'thought'"),
        ({"system": "T", "messages": [turn("system", "S"), Q, A]}, "'system' differs"),
        ({"prompt": "Q", "completion": "A", "label": False}, "'label'"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, "has prompt, chosen, rejected"),
        ({"instruction": "Q", "output": "A", "history": [["q"]]}, "'history'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, row, name):
    with pytest.raises(BadInput, match=f"a.jsonl, line 1: .*{name}"):
        read_row(tmp_path, row)


def test_a_book_is_one_document_and_a_larger_row_is_refused(tmp_path):
    book = "Text, and more text.\n\n" * 150_000 + "The end."
    (tmp_path / "a.txt").write_bytes(f"\ufeff{book}\n".replace("\n", "\r\n").encode())
    (row,) = read(tmp_path / "a.txt", columns={"question": "q"})
    assert row.answer == book
    with pytest.raises(BadInput, match="line 1: column 'text': over 5,000,000 characters"):
        read_row(tmp_path, {"text": book * 2})
    with pytest.raises(BadInput, match="line 1: over 1,000,000 characters"):
        read_row(tmp_path, {"question": "Q", "answer": book})
