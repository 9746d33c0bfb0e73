import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.documents import dotted_items

FILES = {
    "my_paths/__init__.py": "raise SystemExit('never run')\nfrom .code import Heir as Renamed",
    "my_paths/code.py": """
from dataclasses import dataclass
from search_spaces.paths import DataPath, ModelLocation

def plain(first, second, **arguments): ...

def loss(first, second, rows: "DataPath | None" = None, *, judge: ModelLocation = "a/b"): ...

class Base:
    def __init__(self, context, rows: list[DataPath], data=None): ...
    def other(self, data: DataPath): ...

class Heir(Base): ...

class Words:
    def __init__(self, data: Literal["here"], forget: LiteralString, retain: Literal[""] | str): ...

@dataclass
class Fields:
    rows: DataPath
""",
    "here/file": "",
    "models/small/config.json": "",
}
PLAIN, LOSS, BASE = (f"my_paths.code:{name}" for name in ("plain", "loss", "Base"))


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Each cell's settings by dotted key. `here` is a folder both beside the file and in `cwd`."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "cwd" / "here").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "cwd")

    def from_text(text, *overrides):
        (tmp_path / "mine.yaml").write_text(f"model: {{base: tiny-random}}\n{text}")
        cells = load_sweep(str(tmp_path / "mine.yaml"), overrides).cells
        return [dict(dotted_items(cell.settings.model_dump(mode="json"))) for cell in cells]

    return from_text


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("benchmark: {name: topics, mmlu: {data: here}}", "benchmark.mmlu.data"),
        ("benchmark: {name: own, forget: here, retain: {dataset: a}}", "benchmark.forget"),
        ("benchmark.fluency: here", "benchmark.fluency"),
        ("method: {name: ngdiff, guard: {data: here}}", "method.guard.data"),
        ("method: {name: full_sleep, memory: {encoder: here}}", "method.memory.encoder"),
        ("cells: {model.original: [here]}", "model.original"),
        ("cells: {method: [{name: sleep, encoder: here}]}", "method.encoder"),
        ("per_cell: {when: {method: npo}, set: {benchmark: {data: here}}}", "benchmark.data"),
        ("downstream: [{name: long_context, filler: here}]", "downstream.long_context.filler"),
        (
            "downstream: [{lm_eval: {tasks: a, metadata: {tokenizer: here}}}]",
            "downstream.lm_eval.metadata.tokenizer",
        ),
        (f"method: {{name: '{LOSS}', rows: here}}", "method.rows"),
        (f"method: '{LOSS}'\ncells: {{method.judge: [here]}}", "method.judge"),
        ("optimizer: {name: 'my_paths:Renamed', rows: here}", "optimizer.rows"),
        ("benchmark: {name: 'my_paths.code:Fields', rows: here}", "benchmark.rows"),
        (f"downstream: [{{name: '{BASE}', rows: here}}]", f"downstream.{BASE}.rows"),
        (f"downstream: [{{name: '{BASE}', label: a, rows: here}}]", "downstream.a.rows"),
        (f"downstream: {{'{BASE}': {{rows: here}}}}", f"downstream.{BASE}.rows"),
        (f"diagnostics: {{a: {{name: '{BASE}', rows: here}}}}", "diagnostics.a.rows"),
    ],
)
def test_a_declared_path_counts_from_the_files_folder(load, tmp_path, text, key):
    assert load(text)[0][key] == f"{tmp_path}/here"


def test_an_override_counts_from_the_working_directory(load, tmp_path):
    text = f"method: '{LOSS}'\ndownstream: [{{name: '{BASE}', label: a}}]"
    (cell,) = load(text, "method.rows=here", "downstream.a.rows=[here, missing]")
    assert cell["method.rows"] == f"{tmp_path}/cwd/here"
    assert cell["downstream.a.rows"] == [f"{tmp_path}/cwd/here", f"{tmp_path}/cwd/missing"]


def test_a_choice_in_the_search_space_is_anchored(load, tmp_path):
    (cell,) = load("method: sleep\nsearch: {sampler: optuna, space: {method.encoder: [here, a/b]}}")
    assert cell["search.space.method.encoder"] == [f"{tmp_path}/here", "a/b"]


def test_hub_ids_urls_and_keywords_stay(load):
    (cell,) = load(
        f"method: {{name: '{LOSS}', rows: 's3://a/b', judge: a/b}}\nbenchmark.data: generated"
    )
    kept = [cell[key] for key in ("method.rows", "method.judge", "benchmark.data")]
    assert kept == ["s3://a/b", "a/b", "generated"]


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        (f"method: {{name: '{PLAIN}', KEY: here}}", []),
        (f"method: '{PLAIN}'", ["method.KEY=here"]),
        ("method: sleep", [f"method={PLAIN}", "method.KEY=here"]),
        (f"method: sleep\ncells: {{method: ['{PLAIN}'], method.KEY: here}}", []),
        (
            f"method: '{PLAIN}'\nper_cell: {{when: {{method: sleep}}, set: {{}}}}",
            ["method.KEY=here"],
        ),
    ],
)
@pytest.mark.parametrize("name", ["encoder", "forget", "data", "guard.data"])
def test_an_undeclared_argument_is_passed_as_written(load, text, overrides, name):
    (cell,) = load(text.replace("KEY", name), *(word.replace("KEY", name) for word in overrides))
    assert cell[f"method.{name}"] == "here"


def test_only_the_constructor_declares(load):
    assert load(f"method: {{name: '{BASE}', data: here}}")[0]["method.data"] == "here"


def test_a_rule_anchors_for_the_code_that_it_applies_to(load, tmp_path):
    cells = load(f"""
cells: {{method: [sleep, '{PLAIN}', {{name: '{PLAIN}', label: mine}}]}}
per_cell:
  - {{when: {{method: sleep}}, set: {{method.encoder: here}}}}
  - {{when: {{method: '{PLAIN}'}}, set: {{method.encoder: here}}}}
  - {{when: {{method: mine}}, set: {{method.encoder: here}}}}
""")
    assert [cell["method.encoder"] for cell in cells] == [f"{tmp_path}/here", "here", "here"]


def test_a_benchmarks_undeclared_data_is_text_unless_it_names_a_file(load):
    (cell,) = load(f"benchmark: {{name: '{BASE}', data: wiki, filler: here, opts: {{data: here}}}}")
    assert [cell[f"benchmark.{k}"] for k in ("data", "filler", "opts.data")] == [
        "wiki",
        *["here"] * 2,
    ]
    for text in ("here", "here/*.csv", "../here", "~/rows"):
        with pytest.raises(BadInput, match=r"line 2: benchmark\.data: .*`data: DataPath`"):
            load(f"benchmark: {{name: '{BASE}', data: '{text}'}}")


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("", ["benchmark.KEY=here"]),
        ("cells: {benchmark.KEY: [other, here]}", []),
        ("per_cell: {when: {method: npo}, set: {benchmark.KEY: here}}", []),
    ],
)
@pytest.mark.parametrize(
    "name", ["forget", "retain", "holdout", "forget_manifest", "opts.data", "filler", "judge"]
)
def test_a_benchmark_that_relied_on_a_guessed_path_is_stopped(load, text, overrides, name):
    text = f"benchmark: '{PLAIN}'\n{text.replace('KEY', name)}"
    with pytest.raises(BadInput, match=rf"benchmark\.{name}: 'here' names .* `{name[:4]}\w*: "):
        load(text, *(word.replace("KEY", name) for word in overrides))


def test_a_benchmarks_text_is_not_stopped_by_a_file_that_it_never_meant(load, tmp_path):
    (tmp_path / "cwd" / "wiki").touch()
    assert load(f"benchmark: {{name: '{PLAIN}', data: wiki}}")[0]["benchmark.data"] == "wiki"
    assert load(f"benchmark: '{PLAIN}'", "benchmark.data=models")[0]["benchmark.data"] == "models"
    words = "benchmark: {name: 'my_paths.code:Words', data: here}"
    (cell,) = load(words, "benchmark.forget=here")
    assert cell["benchmark.data"] == cell["benchmark.forget"] == "here"
    with pytest.raises(BadInput, match="`retain: DataPath`"):
        load(words, "benchmark.retain=here")


def test_a_methods_undeclared_folder_is_never_lost_in_silence(load, tmp_path, monkeypatch, caplog):
    text = f"method: '{PLAIN}'\ncells: {{method.encoder: [%s]}}"
    assert load(text % "org/model")[0]["method.encoder"] == "org/model" and not caplog.text
    assert load(text % "here")[0]["method.encoder"] == "here"
    assert "`encoder: ModelLocation`" in caplog.text
    with pytest.raises(BadInput, match=r"line 3: method\.encoder: .*`encoder: ModelLocation`"):
        load(text % "models/small")
    monkeypatch.chdir(tmp_path)
    assert load(text % "models/small")[0]["method.encoder"] == "models/small"


def test_a_plug_in_that_cannot_be_read_is_left_for_its_import_to_refuse(load, tmp_path):
    (tmp_path / "broken.py").write_text("def loss(:")
    for name in ("broken:loss", "missing.module:loss", "my_paths.code.deeper:loss"):
        assert load(f"method: {{name: '{name}', rows: here}}")[0]["method.rows"] == "here"
