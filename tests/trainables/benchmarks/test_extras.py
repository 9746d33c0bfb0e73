"""A plain install runs all but the benchmarks that have an extra, and those say what to install."""

import ast
import importlib
import pkgutil
import re
import sys
import tomllib
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import TrialSettings
from tests.support.commands import invoke
from tests.support.sweeps import run_inline
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.mathematics.answers import Checker

ROOT = Path(__file__).parents[3]
# sympy is not among them, since torch needs it.
OPTIONAL = ("math_verify", "latex2sympy2_extended", "rouge")
PACKAGES = ("search_spaces", "trainables", "sweep_service")
SMALL = """cells.method=[npo] cells.optimizer=[adamw] seeds=0 search.trials=1 search.pruning=none
    train.engine=torch train.epochs=1 model.base=tiny-random model.finetune.epochs=1
    benchmark.fluency=none benchmark.generated_authors=10 benchmark.retain_rows=2
    benchmark.utility_rows=2 downstream.long_context.lengths=512 downstream.long_context.rows=1
    downstream.long_context.max_new_tokens=1 downstream.relearning.epochs=1
    downstream.long_context.benchmarks=mk_niah_2"""


@pytest.fixture
def plain_install(monkeypatch):
    for name in OPTIONAL:
        monkeypatch.setitem(sys.modules, name, None)


def imported_on_loading(node):
    """The full name of all that a module imports outside its functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from imported_on_loading(child)


@pytest.mark.slow
def test_every_module_imports(plain_install):
    """Other tests have loaded many of them with the extras, so their source is read as well."""
    for package in PACKAGES:
        for module in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            if not module.name.endswith(("math_verify_compat", "__main__")):
                source = Path(importlib.import_module(module.name).__file__).read_text()
                for name in imported_on_loading(ast.parse(source)):
                    assert name.partition(".")[0] not in OPTIONAL, module.name
                    assert "math_verify_compat" not in name, module.name


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["smoke", "quickstart"])
def test_the_first_presets_run(plain_install, tmp_path, preset):
    histories = run_inline(load_sweep(preset, SMALL.split()), tmp_path).histories().values()
    assert {history.state for history in histories} == {"completed"}
    assert {"long_context", "relearning"} <= {history.trial.task for history in histories}


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("math-cpu benchmark.sets=held_out", "mathematics"),
        ("rwku-8b benchmark.data=generated benchmark.targets=1", "rwku"),
    ],
)
def test_a_sweep_is_refused_before_anything_is_written(plain_install, tmp_path, words, extra):
    result = invoke("run", *words.split(), "--out", str(tmp_path / "out"))
    assert result.exit_code == 2 and f"pip install 'sweep-service[{extra}]'" in result.stderr
    assert not list((tmp_path / "out").glob("*"))


def test_a_worker_without_math_verify_says_so_too(plain_install):
    with pytest.raises(BadInput, match=r"sweep-service\[mathematics\]"):
        Checker().equal("1/2", "0.5")


def test_a_report_can_compute_their_metrics_from_stored_scores(plain_install):
    benchmark = {"name": "mathematics", "sets": "aime24"}
    settings = TrialSettings(model={"original": "tiny-random"}, benchmark=benchmark)
    rows = [
        {"split": split, "row": 0, "correct": [True, False], "finished": [True, True]}
        for split in ("aime24", "validation")
    ]
    assert open_benchmark(settings.benchmark).aggregate(rows, None)["aime24"] == 0.5


def test_the_image_and_the_developers_have_the_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for text in (
        project["optional-dependencies"]["dev"][0],
        (ROOT / "deploy/Dockerfile").read_text(),
    ):
        assert {"mathematics", "rwku"} <= set(re.search(r"\[(cluster.*?)\]", text)[1].split(","))
