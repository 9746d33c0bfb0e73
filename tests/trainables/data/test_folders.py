import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.general import RowSource
from trainables.benchmarks.long_context import babilong
from trainables.benchmarks.shared.general.mmlu import Mmlu
from trainables.data.folders import find_row_file, only_file


@pytest.fixture
def folder_with(tmp_path):
    def write(names):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("names", "stems", "expected"),
    [
        ("Train.JSONL.gz train.py train.old.csv pretrain.csv", ["train"], "Train.JSONL.gz"),
        ("train.csv train.xlsx train.zip", ["train"], "train.csv"),
        ("dev.csv train.csv", ["validation", "dev"], "dev.csv"),
        ("a_b.json ._a_b.json", ["*a[-_]b"], "a_b.json"),
    ],
)
def test_the_file_that_is_found(folder_with, names, stems, expected):
    assert find_row_file(folder_with(names), *stems).name == expected


@pytest.mark.parametrize(
    ("names", "stems", "complaint"),
    [
        ("train.old.csv", ["train"], "must hold one train.jsonl .*, and has none"),
        ("train.csv train.json", ["train"], "and has train.csv, train.json"),
        ("dev.csv val.csv", ["val", "dev"], "and has dev.csv, val.csv"),
    ],
)
def test_none_or_several_are_refused(folder_with, names, stems, complaint):
    with pytest.raises(BadInput, match=f"^benchmark.data: .*{complaint}"):
        find_row_file(folder_with(names), *stems)


@pytest.mark.parametrize(
    ("name", "complaint"), [("a.csv", "is not a folder"), ("b", "does not exist")]
)
def test_what_is_no_folder_is_refused(folder_with, name, complaint):
    with pytest.raises(BadInput, match=f"^qasper.data: .*{complaint}"):
        only_file([], folder_with("a.csv") / name, "a", "qasper.data")


@pytest.mark.parametrize(
    ("names", "split", "expected"),
    [
        ("dev-0.parquet validation-0.parquet", "validation", "validation-0.parquet"),
        ("dev.csv Values.md", "validation", "dev.csv"),
        ("test.csv TEST-NOTES.md", "test", "test.csv"),
    ],
)
def test_the_file_of_an_ability(folder_with, names, split, expected):
    assert Mmlu(RowSource(), split)._find(folder_with(names)).name == expected


def test_a_shard_is_not_passed_over_for_being_compressed(folder_with):
    with pytest.raises(BadInput, match=r"^MMLU: .*and has test-0.jsonl, test-1.jsonl.gz"):
        Mmlu(RowSource())._find(folder_with("test-0.jsonl test-1.jsonl.gz"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("data/qa1/1M.json data/qa2/1M.json 1M.json", "data/qa1/1M.json"),
        ("qa1/1M.test.json qa1/1M.test.json.gz qa1/1M.md", "qa1/1M.test.json"),
        ("qa1/1M.txt qa1/1M.md", "qa1/1M.txt"),
    ],
)
def test_the_file_of_babilong(folder_with, names, expected):
    folder = folder_with(names)
    assert babilong._find(folder, "**/qa1/1M.*", "data") == folder / expected
