import json
import os
import stat
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.api import try_trial
from sweep_service.run.trying.choice import one_trial
from tests.support.commands import OFFLINE, sweep
from tests.support.sweeps import own_trials, run_inline

SWEEP_FILE = """
model: {base: tiny-random, finetune: {lr: 5e-3, epochs: 2}, template: {system_prompt: null}}
benchmark: {name: own, forget: forget.csv, retain: retain.csv}
cells: {method: [npo, {name: "lab:loss", label: mine}]}
search: {lr: [1e-3, 2e-3, 4e-3], race: false}
seeds: [3]
train: {engine: torch, epochs: 3, batch_size: 2, score_every: 1}
"""
LOSS = """import torch
def loss(forget, retain):
    {}
    noise = 1 + 0.1 * torch.rand(())
    return dict(forget=-noise * forget.nll(), retain=retain.nll())
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(SWEEP_FILE)
    (tmp_path / "forget.csv").write_text("question,answer\nCode?,4711\nPin?,12\nKey?,ab\nWho?,Jo")
    (tmp_path / "retain.csv").write_text("question,answer\nPeru?,Lima\nMali?,Bamako")
    (tmp_path / "lab.py").write_text(LOSS.format("pass"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    yield tmp_path
    sys.modules.pop("lab", None)


@pytest.mark.slow
def test_it_is_the_sweeps_own_trial_and_a_limit_takes_its_first_steps(lab, capsys):
    folder = run_inline(load_sweep("mine.yaml", ["search.pruning=none"]), lab / "out")
    runs = own_trials(folder).values()
    (real,) = (run for run in runs if (run.trial.cell, run.trial.lr) == ("mine", 2e-3))
    whole = try_trial("mine.yaml")
    assert (whole.cell, whole.lr, whole.seed, whole.stop_reason) == ("mine", 2e-3, 3, None)
    assert whole.metrics == real.metrics
    assert whole.logged == [logged for step in real.steps for logged in step.by_step.values()]
    for role, reference in folder.cells["mine"].references.items():
        assert whole.references[role] == folder.histories()[reference.scored_by].metrics
    assert "Fine-tuning Original" in capsys.readouterr().out

    one_epoch, three = (try_trial("mine.yaml", steps=steps) for steps in (2, 3))
    assert one_epoch.metrics == real.steps[0].metrics
    assert (three.logged, three.stop_reason) == (whole.logged[:3], "step_limit")
    assert three.metrics not in [step.metrics for step in real.steps]
    assert "Fine-tuning" not in capsys.readouterr().out


@pytest.mark.slow
def test_an_edit_is_seen_and_its_error_reaches_the_caller_before_any_fine_tune(lab, capsys):
    import lab as _  # noqa: F401

    (lab / "lab.py").write_text(LOSS.format("forgte.nll()"))
    with pytest.raises(NameError, match="forgte") as raised:
        try_trial("mine.yaml")
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.lineno) == (str(lab / "lab.py"), 3)
    assert "Fine-tuning" not in capsys.readouterr().out


@pytest.mark.slow
def test_the_folder_is_its_owners_alone_and_is_removed(lab, monkeypatch):
    (scratch := lab / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    look = f"modes.update(p.stat().st_mode for p in Path('{scratch}').glob('sweep-try-*'))"
    (lab / "lab.py").write_text("from pathlib import Path\nmodes = set()\n" + LOSS.format(look))
    try_trial("mine.yaml", steps=1)
    assert sys.modules["lab"].modes == {stat.S_IFDIR | 0o700}
    assert not list(scratch.glob("sweep-try-*"))


@pytest.mark.slow
def test_units_stand_for_steps_and_divergence_is_a_result(lab):
    jitter = try_trial("mine.yaml", "cells.method=tests.support.plugins:Jitter", steps=2)
    assert (len(jitter.logged), jitter.stop_reason) == (2, "step_limit") and jitter.metrics
    lost = try_trial("mine.yaml", lr=1e30)
    assert (lost.state, lost.metrics) == ("diverged", {}) and lost.logged


@pytest.mark.slow
def test_the_command_is_a_script_with_one_document_on_stdout(lab):
    noisy = """global stopped
    print('printed'), os.write(1, b'written')
    if not stopped:
        stopped = True
        breakpoint()"""
    at_exit = "atexit.register(lambda: print([sys.modules.get(m) for m in ('ray', 'mlflow')]))"
    header = f"import atexit, os, sys\nstopped = False\nprint('imported')\n{at_exit}\n"
    (lab / "lab.py").write_text(header + LOSS.format(noisy))
    words = "try", "mine.yaml", "train.engine=deepspeed", "--steps", 2, "--show-tokens", "--json"
    result = sweep(*words, env=OFFLINE, input="p 'rows', len(forget.lengths)\nc\n")
    assert result.returncode == 0, result.stderr
    document = json.loads(result.stdout)
    assert [set(step) for step in document["logged"]] == 2 * [
        {"loss", "loss_forget", "loss_retain", "grad_norm"}
    ]
    assert "balance" in document["metrics"]
    for text in ("imported", "printed", "written", "('rows', 2)", "[None, None]"):
        assert text in result.stderr
    assert r"Question: Code?\nAnswer:⟦ ⟧⟦4⟧⟦7⟧⟦1⟧⟦1⟧⟦<|end|>⟧" in result.stderr
    assert not Path("runs").exists()


CELLS = "cells.method=[npo,simnpo,'lab:loss']", "cells.optimizer=[adamw]"


@pytest.mark.parametrize(
    ("text", "method"),
    [(None, "lab:loss"), ("NPO", "npo"), ("sim", "simnpo"), ("loss", "lab:loss")],
)
def test_the_cell_is_chosen_by_name(text, method):
    (cell,) = one_trial(load_sweep("smoke", CELLS), text, None).cells
    assert cell.settings.method.name == method
    assert cell.settings.search.grid() == (8e-4,)  # √(2e-4 × 3.2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "npo"}, "fits 2 cells; give one of npo-adamw, npo-soap"),
        ({"cell": "npo-saop"}, "did you mean 'npo-soap'"),
        ({"lr": float("nan")}, "above 0"),
        ({"steps": 0}, "1 or more"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BadInput, match=message):
        try_trial("smoke", **options)
