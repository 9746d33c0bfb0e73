import json
import shutil
from statistics import fmean, stdev
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file

from sweep_service.api import BadInput, open_sweep, run_sweep
from tests.support.sweeps import run_inline, small_sweep


@pytest.fixture(scope="module")
def opened(finished):
    return open_sweep(finished.files.url)


def test_the_table_holds_the_best_rates_scores_from_the_stored_files(opened, tmp_path):
    finals = {}
    for trial in shutil.copytree(opened.path, tmp_path / "run").glob("trials/npo-*"):
        record = json.loads((trial / "trial.json").read_text())
        step = json.loads((trial / "steps/000002.json").read_text())
        finals[record["lr"], record["seed"]] = step["metrics"]["agg"]
    _, best = max((score, lr) for (lr, seed), score in finals.items() if seed == 0)
    scores = [finals[best, 0], finals[best, 1]]

    table = opened.results().set_index("cell")
    assert list(table.index) == ["Original", "Retrain", "grad_diff × adamw", "npo × adamw"]
    row = table.loc["npo × adamw"]
    assert (row["method"], row["lr"], row["seeds"], row["reduced"]) == ("npo", best, 2, True)
    assert (row["agg"], row["agg_std"]) == pytest.approx((fmean(scores), stdev(scores)))
    assert table.loc["Retrain", "priv"] == pytest.approx(1)

    last = opened.steps().query("cell == 'npo × adamw' and step == 2")
    assert last.set_index(["lr", "seed"])["agg"].to_dict() == finals
    assert opened.state == "completed"
    assert any("reduced scores" in note for note in opened.warnings)


def test_the_winner_has_the_stored_weights_of_the_chosen_seed(opened):
    model, tokenizer = opened.load_winner("npo × adamw", seed=1)
    trial = opened.steps().query("cell == 'npo × adamw' and seed == 1")["trial"].iloc[0]
    stored = load_file(f"{opened.path}/trials/{trial}/weights.safetensors")
    assert torch.equal(model.lm_head.weight, stored["lm_head.weight"])
    assert not model.training and tokenizer.decode(tokenizer.encode("é")) == "é"


def test_a_sweep_that_has_only_begun(tmp_path):
    run_inline(small_sweep(), tmp_path, dies=lambda trial, step: True)
    begun = open_sweep(tmp_path)
    assert (begun.state, begun.results()["finished"].any()) == ("interrupted", False)
    with pytest.raises(BadInput, match="no winner with a completed trial"):
        begun.load_winner()


def test_a_logged_rate_stands_beside_the_tried_one(opened, tmp_path, monkeypatch):
    path = shutil.copytree(opened.path, tmp_path / "run") / "trials/npo-adamw-000/steps/000001.json"
    edit = {"logged": {"lr": 0.123}, "checksum": None}
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    monkeypatch.setenv("HOME", str(tmp_path))
    row = open_sweep("~/run").steps().query("trial == 'npo-adamw-000'").iloc[0]
    assert (row["lr"], row["logged_lr"]) == (3.2e-3, 0.123)


@pytest.mark.slow
def test_bad_input_is_raised(tmp_path):
    with pytest.raises(BadInput, match="sweep"):
        open_sweep(tmp_path)
    with pytest.raises(BadInput, match=r"^train: unknown key 'epoch'"):
        run_sweep("smoke", "train.epoch=1", out=tmp_path / "out")


@pytest.mark.slow
def test_a_scripts_closed_pipe_does_not_end_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stderr", Mock(**{"write.side_effect": BrokenPipeError}))
    with pytest.raises(BadInput, match="unknown key 'epoch'"):
        run_sweep("smoke", "train.epoch=1", out=tmp_path / "out")
