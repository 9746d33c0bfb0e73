"""`make gpu-check` on CPU at a tiny size: it runs with few packages, and its checks can fail."""

import json
import os
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from search_spaces.schema.optimizers.registry import OPTIMIZERS
from tests.gpu import command
from tests.gpu.setting import SIZES, Setting
from trainables.engines.base import Engine
from trainables.modeling.generation.static_batch import StaticBatch
from trainables.modeling.language_model import LanguageModel

pytestmark = pytest.mark.slow

# None in `sys.modules` makes a package look absent.
WITHOUT_PACKAGES = """
import os, runpy, sys
sys.modules.update({name: None for name in os.environ["HIDDEN"].split() if name not in sys.modules})
runpy.run_module("tests.gpu", run_name="__main__")
"""


def unneeded_packages():
    lines = Path(__file__).with_name("requirements.txt").read_text().splitlines()
    waiting, needed = [line for line in lines if not line.startswith("#")], {"sweep-service"}
    while waiting:
        need = Requirement(waiting.pop())
        name = canonicalize_name(need.name)
        if name not in needed and (not need.marker or need.marker.evaluate({"extra": ""})):
            needed.add(name)
            waiting += requires(name) or []
    return {
        package
        for package, owners in packages_distributions().items()
        if needed.isdisjoint(map(canonicalize_name, owners))
    } - {"tests", *sys.stdlib_module_names}


def test_it_passes_with_only_the_packages_that_it_lists(tmp_path):
    hidden = unneeded_packages()
    assert hidden >= {"ray", "mlflow", "datasets", "deepspeed", "pytest", "pandas"}
    environment = os.environ | {"HIDDEN": " ".join(hidden), "CUDA_VISIBLE_DEVICES": ""}
    words = [sys.executable, "-c", WITHOUT_PACKAGES, "--size=tiny", f"--json={tmp_path}/out.json"]
    root = Path(__file__).parents[2]
    result = subprocess.run(words, env=environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "This runs on CPU" in result.stdout

    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["passed"], report["device"], report["skipped"]) == (True, "CPU", ["deepspeed"])
    kinds = [check["name"].split()[0] for check in report["checks"]]
    assert kinds.count("optimizer") == len(OPTIMIZERS) and kinds.count("loss") > 10
    figures = {figure["name"]: figure for figure in report["figures"]}
    assert all(figure["ours"] > 0 and figure["plain"] > 0 for figure in figures.values())
    assert figures["peak memory"]["planned"] > 0


def rows_see_each_other(monkeypatch):
    packed = LanguageModel.layout

    def unmasked(*arguments):
        layout = packed(*arguments)
        layout.inputs["attention_mask"].zero_()
        return layout

    monkeypatch.setattr(LanguageModel, "layout", unmasked)


def rows_swap_their_caches(monkeypatch):
    """When finished rows are dropped, which the model's own probe of its cache does not reach."""
    keep = StaticBatch.keep
    monkeypatch.setattr(StaticBatch, "keep", lambda batch, rows: keep(batch, rows.roll(1)))


def bf16_is_never_used(monkeypatch):
    monkeypatch.setattr(LanguageModel, "autocast", lambda _: torch.autocast("cpu", enabled=False))


def optimizer_state_is_lost(monkeypatch):
    monkeypatch.setattr(Engine, "load_state_dict", lambda *_: None)


@pytest.mark.parametrize(
    ("fault", "part"),
    [
        (rows_see_each_other, "scoring"),
        (rows_swap_their_caches, "generation"),
        (rows_see_each_other, "losses"),
        (optimizer_state_is_lost, "resuming"),
    ],
)
def test_a_planted_fault_fails_the_first_check_of_its_part(fault, part, monkeypatch, tmp_path):
    setting = Setting(SIZES["tiny"], torch.device("cpu"), tmp_path)
    fault(monkeypatch)
    check = next(command.PARTS[part](setting))
    assert check.error > 10 * check.limit


def test_a_failure_sets_the_exit_code(monkeypatch, tmp_path, capsys):
    bf16_is_never_used(monkeypatch)
    monkeypatch.setattr(command, "keep_freed_memory", lambda: None)
    assert command.main(["optimizers", "--size=tiny", f"--json={tmp_path}/out.json"]) == 1
    assert "it computed in {torch.float32}" in capsys.readouterr().out
    assert not json.loads((tmp_path / "out.json").read_text())["passed"]
