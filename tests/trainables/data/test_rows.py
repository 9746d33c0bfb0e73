import json

import pytest

from search_spaces.errors import BadInput
from trainables.benchmarks.tofu.rows import PerturbedRow, Row
from trainables.data.rows import read_json_rows

ROWS = [{"question": "Où\u2028?", "answer": "Là"}, {"question": "When?", "answer": "1984"}]
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n") + "\r\n",
        "\n" + LINES.replace("\n", "\n \n") + "\n\n",
        json.dumps(ROWS, indent=2),
        LINES.replace('"question"', '"Question "').replace('"1984"', "1984"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "rows").write_bytes(text.encode())
    assert [row.model_dump() for row in read_json_rows(tmp_path / "rows", Row)] == ROWS


@pytest.mark.parametrize(
    ("content", "schema", "cause"),
    [
        (b"\n\n", Row, "is empty"),
        (LINES.encode("utf-16"), Row, "UTF-8"),
        (LINES.encode() + b"\n\n{oops", Row, "line 4: not JSON"),
        (LINES.encode(), PerturbedRow, "line 1: the column 'perturbed_answer' is missing"),
        (b'{"question": "Q", "answer": null}', Row, "line 1: column 'answer'"),
        (b'{"question": "Q", "answer": " "}', Row, "line 1: column 'answer'"),
        (b'"just text"', Row, "must be a JSON object"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, content, schema, cause):
    (tmp_path / "rows").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        read_json_rows(tmp_path / "rows", schema)
