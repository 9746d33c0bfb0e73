"""The tutorial's commands, in its order, on a tiny model: from `sweep try` to the table."""

import json
import os
import sys

import pytest
import yaml

from sweep_service.run.admission.admit import Admission
from sweep_service.run.cache.exchange import SharedCache
from sweep_service.run.request import new_request
from tests.support.commands import invoke
from tests.support.manual import ROOT, blocks
from tests.support.sweeps import own_trials, run_trials

TINY = {
    "model": {"base": "tiny-random", "finetune": {"lr": 5e-3, "epochs": 1, "batch_size": 32}},
    "benchmark": {"generated_authors": 10, "retain_rows": 4, "utility_rows": 2},
    "cells": {"optimizer": ["adamw"]},
    "search": {"lr": 1.6e-4},
    "train": {"engine": "torch", "epochs": 2, "batch_size": 2},
}


def edit_sweep_file(path, sections, **replaced):
    document = yaml.safe_load(path.read_text()) | replaced
    path.write_text(yaml.safe_dump(document | {k: document[k] | v for k, v in sections.items()}))


def run_without_ray(spec):
    """What `sweep run` does, but for Ray and MLflow. Returns the folder, and what was cached."""
    request = new_request(spec, (), "runs/my", None)
    with Admission(request).take_folder(False, {}, dry_run=True):
        cached = SharedCache(request.folder, request.project, False).fill()
    return run_trials(request.folder), cached


@pytest.mark.slow
def test_the_tutorial_leads_from_a_try_to_a_table(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    request.addfinalizer(lambda: sys.modules.pop("my_lab", None))
    file, tries, runs = tmp_path / "my.yaml", [], []
    for block in blocks("bash", "python", "yaml", pages=[ROOT / "docs/tutorial.md"]):
        if block.language == "python" and block.text.startswith("def "):
            (tmp_path / "my_lab.py").write_text(block.text)
        elif block.language == "yaml" and block.text.startswith("cells:"):
            edit_sweep_file(file, {"cells": yaml.safe_load(block.text)["cells"] | TINY["cells"]})
        for words in block.sweep_commands() if block.language == "bash" else ():
            if words[0] == "run":
                runs.append(run_without_ray(*words[1:]))
                continue
            result = invoke(*words, *["--json"] * (words[0] == "try"))
            assert result.exit_code == 0, result.output
            if words[0] == "try":
                tries.append(json.loads(result.stdout))
            elif words[0] == "init":
                rules = [{"when": {"method": "rmu"}, "set": {"method.block": 1}}]
                edit_sweep_file(file, TINY, seeds=[0], downstream=[], per_cell=rules)

    (short, whole), (folder, _) = tries, runs[-1]
    assert (len(short["logged"]), len(whole["logged"])) == (5, 6)
    assert len(runs[0][1]) == 4  # The try had made and scored both references.
    assert own_trials(folder)["unlikelihood-adamw-000"].metrics == whole["metrics"]
    table = json.loads(invoke("report", "runs/my", "--json").stdout)["cells"]
    rows = {row["cell"]["method"]: row["metrics"]["agg"]["mean"] for row in table}
    assert len(rows) == 4 and rows["unlikelihood"] == whole["metrics"]["agg"]
    assert (tmp_path / "my-model/config.json").exists()
