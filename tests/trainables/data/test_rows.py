import json

import pyarrow
import pytest
from pyarrow import parquet
from pydantic import BaseModel

from search_spaces.errors import BadInput
from trainables.benchmarks.tofu.rows import PerturbedRow, Row
from trainables.data.hub import hub_rows
from trainables.data.rows import read_rows

ROWS = [{"question": "Où\u2028?", "answer": "Là"}, {"question": "When?", "answer": "1984"}]
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n") + "\r\n",
        "\n" + LINES.replace("\n", "\n \n") + "\n\n",
        "\ufeff" + LINES.replace("\n", "\n\ufeff"),
        json.dumps(ROWS, indent=2),
        LINES.replace('"question"', '"Question "').replace('"1984"', "1984"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "rows.json").write_bytes(text.encode())
    assert [row.model_dump() for row in read_rows(tmp_path / "rows.json", Row)] == ROWS


@pytest.mark.parametrize(
    ("content", "schema", "cause"),
    [
        (b"\n\n", Row, "is empty"),
        (LINES.encode("utf-16"), Row, "UTF-8"),
        (b"\r\n" + '{"question": "Où?"}'.encode("cp1252"), Row, "line 2: not UTF-8"),
        (b'\n{"question": "Q"\n', Row, "line 2: not JSON"),
        (LINES.encode() + b"\n\n{oops", Row, "line 4: not JSON"),
        (LINES.encode(), PerturbedRow, "line 1: the column 'perturbed_answer' is missing"),
        (b'{"question": "Q", "answer": null}', Row, "line 1: column 'answer'"),
        (b'{"question": "Q", "answer": " "}', Row, "line 1: column 'answer'"),
        (b'"just text"', Row, "must be a JSON object"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, content, schema, cause):
    (tmp_path / "rows.json").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        read_rows(tmp_path / "rows.json", schema)


class Passage(BaseModel):
    text: str
    year: int | None = None


TABLE = [
    {"question": 'Who said "no", and why?', "answer": "Ann; twice.\nNone"},
    {"question": "NA", "answer": "007"},
]
CSV = 'question,answer\n"Who said ""no"", and why?","Ann; twice.\nNone"\nNA,007\n'
SEMICOLONS = 'question;answer\n"Who said ""no"", and why?";"Ann; twice.\nNone"\nNA;007\n'


def read(tmp_path, name, content, schema=Row, columns=None):
    (tmp_path / name).write_bytes(content.encode())
    return [row.model_dump() for row in read_rows(tmp_path / name, schema, columns)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", SEMICOLONS),
        ("a.csv", f"```csv\n{CSV}```\n"),
        ("a.csv", "sep=;\n" + SEMICOLONS),
        ("a.tsv", CSV.replace(",answer", "\tanswer").replace('","', '"\t"').replace("A,", "A\t")),
        ("a.csv", CSV.replace("question,answer", "QUESTION, Answer ")),
        ("a.csv", "Rows to forget,\nExported,today\n\n" + CSV),
        ("a.csv", CSV.replace("NA", "\n,\n \nquestion,answer\nNA") + ",\n\n"),
        ("a.csv", CSV.replace("NA", '\ufeff"Question",ANSWER\nNA')),
        ("a.csv", CSV.replace("NA,007", "answer,question\n007,NA")),
        ("a.csv", CSV.replace("answer", "answer,,").replace("007", "007,,")),
        ("a.json", json.dumps(TABLE, indent=1)),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == TABLE


def test_parquet(tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(TABLE), tmp_path / "a.parquet")
    assert [row.model_dump() for row in read_rows(tmp_path / "a.parquet", Row)] == TABLE


def test_a_mapped_column_wins_over_one_that_has_the_fields_name(tmp_path):
    text, columns = "Question,answer,Model Answer\nQ,wrong,right\n", {"answer": "model_answer"}
    assert read(tmp_path, "a.csv", text, Row, columns) == [{"question": "Q", "answer": "right"}]
    with pytest.raises(BadInput, match="'model_answer' is missing"):
        read(tmp_path, "a.jsonl", LINES, Row, columns)


def test_one_column_is_never_split_and_an_empty_cell_is_no_value(tmp_path):
    rows = read(tmp_path, "a.csv", 'text\na, b; c\n"d, e"\n' + "f" * 200_000, Passage)
    assert [row["text"] for row in rows] == ["a, b; c", "d, e", "f" * 200_000]
    rows = read(tmp_path, "a.csv", "text,year\na,\nb,1984\nc", Passage)
    assert [row["year"] for row in rows] == [None, 1984, None]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "Title\n" + CSV + "\nWhy?,", "a.csv, line 7: column 'answer' has an empty"),
        ("a.csv", CSV + "Why?,Because, you see", "line 5: 3 cells under a header of 2"),
        ("a.csv", CSV + 'Why?,"Because\nHow?,So', "line 5: a quote is out of place"),
        ("a.csv", "prompt,reply\nQ,A", "names 'question' and 'answer'$"),
        ("a.csv", "question,answer,Answer\nQ,A,B", "'answer': its name is given twice"),
        ("a.csv", "question,answer\n", "is empty"),
        ("a.json", json.dumps([*TABLE, {"question": "Q"}], indent=1), "line 10, row 2: the col"),
        ("a.jsonl", "[" * 100_000, "not JSON"),
        ("a.parquet", CSV, "cannot be read as Parquet"),
        ("a.ods", CSV, "must end in one of"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_table_is_named_with_its_line_and_cause(tmp_path, name, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, name, text)


@pytest.mark.slow
def test_a_dataset_through_the_hubs_own_library(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "dataset").mkdir()
    parquet.write_table(pyarrow.Table.from_pylist(TABLE), folder / "test.parquet")
    assert [row.model_dump() for row in hub_rows(str(folder), Row, split="test[1:]")] == TABLE[1:]
    with pytest.raises(BadInput, match=r"cannot load .*train.*\nGive a file"):
        hub_rows(str(folder), Row, advice="Give a file")


def test_a_cell_is_not_taken_for_the_header(tmp_path):
    with pytest.raises(BadInput, match=r"no header line.*If line 2 is the header"):
        read(tmp_path, "a.csv", "body,kind\nfirst,text\nsecond,image", Passage)


@pytest.mark.parametrize("head", ["Text,\nid,text", "Text\n\nid,text", "kind,text"])
def test_a_title_is_not_taken_for_the_header(tmp_path, head):
    rows = read(tmp_path, "a.csv", f"{head}\ntext,first\nimage,second", Passage)
    assert [row["text"] for row in rows] == ["first", "second"]


def test_the_first_row_under_an_unnamed_index_is_no_header(tmp_path):
    assert read(tmp_path, "a.csv", ",kind,text\n0,text,first", Passage)[0]["text"] == "first"
