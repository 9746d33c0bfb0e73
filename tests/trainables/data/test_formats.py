"""Files are written by the tools that people use, and must give back the rows put in."""

import csv
import gzip
import json
import random
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from search_spaces.errors import BadInput
from trainables.benchmarks.tofu.rows import Row, read_split
from trainables.data.readers import compression
from trainables.data.rows import read_rows

PAIRS = [('Who said "no"?', "Ann, twice.\nThen Zoë"), ("NA", "007")]
FRAME = pd.DataFrame(PAIRS, columns=["question", "answer"])


def read(path, content=None):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(row.question, row.answer) for row in read_rows(path, Row)]


def zstandard(path):
    with pa.output_stream(path, compression="zstd") as file:
        file.write(FRAME.to_csv().encode())


WRITERS = {
    **{
        f"{orient}-{indent}.json": lambda path, o=orient, i=indent: FRAME.to_json(
            path, orient=o, indent=i
        )
        for orient in ("columns", "index", "records", "split", "table")
        for indent in (0, 2)
    },
    **dict.fromkeys(
        ["a.jsonl.gz", "A.JSONL.BZ2", "a.json.xz", "a.jsonl.zip"],
        lambda path: FRAME.to_json(path, orient="records", lines=True),
    ),
    **dict.fromkeys(["a.tsv.gz", "a.txt"], lambda path: FRAME.to_csv(path, sep="\t")),
    "a.csv.zst": zstandard,
    "lists.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "wrapped.json": lambda path: path.write_text(
        json.dumps({"version": 1, "tags": ["a"], "examples": FRAME.to_dict("records")})
    ),
    "jq.json": lambda path: path.write_text(
        "\n".join(json.dumps(row, indent=2) for row in FRAME.to_dict("records"))
    ),
    "a.feather": FRAME.to_feather,
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_exporters_write(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name) == PAIRS


@pytest.mark.slow
def test_a_saved_dataset_without_the_results_of_its_filters(tmp_path):
    import datasets

    splits = datasets.DatasetDict(train=datasets.Dataset.from_pandas(FRAME))
    splits.save_to_disk(tmp_path, num_shards={"train": 2})
    datasets.load_from_disk(tmp_path / "train").filter(lambda row: row["answer"] == "007")
    assert read(tmp_path / "train") == PAIRS
    with pytest.raises(BadInput, match="several splits"):
        read(tmp_path)


def test_a_benchmarks_folder_may_hold_archives(tmp_path):
    FRAME.to_json(tmp_path / "forget01.jsonl.gz", orient="records", lines=True)
    assert len(read_split(str(tmp_path), "forget01", Row, 0)) == 2
    FRAME[:1].to_json(tmp_path / "forget01.json", orient="records")
    assert len(read_split(str(tmp_path), "forget01", Row, 0)) == 1


@pytest.mark.parametrize("number", ["1.50", "1e3", "-0.0", "3.14159265358979323846", "12"])
def test_a_number_is_its_text_as_written(tmp_path, number):
    row = f'{{"question": "Q", "answer": {number}, "id": 1, "id": 2}}'
    assert read(tmp_path / "a.jsonl", f"{row}\n{row}") == [("Q", number)] * 2
    assert read(tmp_path / "a.json", f"[{row}]") == [("Q", number)]


def test_a_quoted_cell_may_hold_indented_code(tmp_path):
    pairs = [("Write it.", "def f():\n\treturn 1"), ("Two\nlines?", "Yes")]
    pd.DataFrame(pairs, columns=FRAME.columns).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    assert read(tmp_path / "a.tsv") == pairs


@pytest.mark.parametrize("rule", ["|---|---|", "| :-- | --: |"])
def test_the_rule_of_a_markdown_table_is_no_row(tmp_path, rule):
    table = f"| question | answer |\n{rule}\n| Q | - |\n"
    assert read(tmp_path / "a.md", table) == [("Q", "-")]


def test_a_single_precision_number_gains_no_digits(tmp_path):
    table = pa.table({"question": ["Q"], "answer": pa.array([0.1], pa.float32())})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [("Q", "0.1")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tsv", 'question\tanswer\nA\t"Secret\nB\tC\nD\t6\' 2"', "line 2: a quote may be part"),
        ("a.tsv", 'question\tanswer\nA\t"Secret\nB\t\nD\t6\' 2"', "line 2: a quote may be part"),
        ("a.tsv", 'question\tanswer\nA\t"Secret\nPart 2\nD\t2"', "line 2: a quote may be part"),
        ("a.tsv", 'question\tanswer\nA\tB\nC\t"Secret"', "line 3: a quote may be part"),
        ("a.csv", "question,answer,,\nWhere?,Secret, France,", "line 2: cell 3 .*without a name"),
        ("a.json", '{"What is my PIN?": "Who?", "Secret": "Ann"}', "the row has …"),
        ("a.csv", "A secret?,Secret\nB,C", "no header"),
        ("a.json", '{"question": "Q", "answer": "Secret", "answer": "B"}', "given twice"),
        ("a.json", '{"question": "Q", "answer": "Secret", "Answer": "B"}', "given twice"),
        ("a.json", '{"question": "Q", "answer": NaN}', "empty value"),
        ("a.json", '{"question": "Q", "answer": ["Secret"]}', "not a list"),
        ("a.json", '{"Is it a secret?": "Secret"}', "'question' is missing"),
        ("a.json", json.dumps(dict.fromkeys("ab", FRAME.to_dict("records"))), "each of a, b"),
        ("a.csv.gz", gzip.compress(FRAME.to_csv().encode())[:-9], "damaged"),
        ("a.csv.gz", "Secret", "damaged"),
        ("a.csv.zst", pa.compress(FRAME.to_csv().encode(), "zstd", asbytes=True)[:-4], "damaged"),
        ("a.csv.xz", "Secret", "damaged"),
        ("a.arrow", "Secret", "cannot be read as Arrow"),
        ("a.xlsx", "Secret", "cannot be read as a workbook"),
    ],
    ids=lambda value: value[-12:] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_cause_and_quotes_no_row(tmp_path, name, content, cause):
    with pytest.raises(BadInput, match=f"{name}.*{cause}") as refusal:
        read(tmp_path / name, content)
    assert "secret" not in str(refusal.value).lower()


def test_a_tab_separated_file_is_read_as_written_or_refused(tmp_path):
    generator, path, refused = random.Random(0), tmp_path / "a.tsv", 0
    forms = ["a", "a, b", '"a', 'b"', '"a"', '"a" b', 'a "b" c']
    for _ in range(150):
        pairs = [tuple(generator.choices(forms, k=2)) for _ in range(generator.randint(1, 4))]
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
            rows = [*pairs, ("a\tb", "a\n\tb")][: generator.randint(1, 5)]
            with path.open("w", newline="") as file:
                csv.writer(file, "excel-tab", quoting=quoting).writerows([FRAME.columns, *rows])
            assert read(path) == rows
        try:
            assert read(path, "\n".join(map("\t".join, [FRAME.columns, *pairs]))) == pairs
        except BadInput:
            refused += 1
    assert refused < 30


def workbook(path, value, number_format="General", sheets=1):
    book = openpyxl.Workbook()
    book.active.append(["Notes, on a sheet of their own"])
    for _ in range(sheets):
        sheet = book.create_sheet()
        sheet.append(["Question", "Answer", "unused"])
        sheet.append(["Q", value, "=1/0"])
        sheet["B2"].number_format = number_format
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


def edited(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (4711.0, "General", "4711"),
        (0.1 + 0.2, "General", "0.3"),
        (1.5, "0.00", "1.50"),
        (2.5, "0", "3"),
        (7, "000", "007"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (date(2024, 2, 1), "yyyy-mm-dd", "2024-02-01"),
        (True, "General", "TRUE"),
        ("a_x000D_\nb", "General", "a\r\nb"),
    ],
)
def test_a_cell_is_the_text_that_it_shows(tmp_path, value, number_format, text):
    assert read(workbook(tmp_path, value, number_format)) == [("Q", text)]


def test_a_formulas_result_in_a_sheet_that_understates_its_size(tmp_path):
    path = edited(workbook(tmp_path, "=6*7"), b"6*7</f><v></v>", b"6*7</f><v>42</v>")
    assert read(edited(path, b'ref="A1:C2"', b'ref="A1"')) == [("Q", "42")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["=6*7"], "row 2: column 'answer': .*no stored result"),
        (["#N/A"], "shows an error"),
        ([4111111111111111], "over 15 digits"),
        ([date(2024, 2, 1), "mm-dd-yy"], "a date or time"),
        ([0.5, "# ?/?"], "format it as Text"),
        (["A", "General", 2], "on the sheets 'Sheet1', 'Sheet2'"),
    ],
)
def test_an_ambiguous_workbook_is_refused(tmp_path, arguments, cause):
    with pytest.raises(BadInput, match=cause):
        read(workbook(tmp_path, *arguments))


def test_a_file_that_unpacks_out_of_all_proportion_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_HARMLESS_BYTES", 1000)
    frame = pd.DataFrame({"question": ["Q"], "answer": ["a" * 5_000_000]})
    frame.to_csv(tmp_path / "a.csv.gz")
    frame.to_parquet(tmp_path / "a.parquet", compression="zstd")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", frame.answer[0])
    for name in ("a.csv.gz", "a.parquet", "a.xlsx"):
        with pytest.raises(BadInput, match=f"{name} unpacks to over 500 times its size"):
            read(tmp_path / name)
