"""The `sweep` command on a real embedded Ray, with DeepSpeed and MLflow."""

import json

import psutil
import pytest
from mlflow import MlflowClient

from sweep_service.api import run_sweep
from tests.support.commands import invoke, sweep, watched
from tests.support.sweeps import SMALL, own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow


def test_smoke(tmp_path):
    out = tmp_path / "a folder?"
    printed = watched(tmp_path, "run", "smoke", "--out", out)
    assert all(text in printed for text in ("npo × soap", "Retrain", "Agg*", f"ui '{out}'"))

    status = json.loads(invoke("status", out, "--json").stdout)
    assert status["state"] == "completed"
    tried = {(str(trial["cell"]), trial["lr"], trial["seed"]) for trial in status["trials"]}
    assert 4 * (3 + 1) < len(tried) == len(status["trials"])
    report = json.loads(invoke("report", out, "--json").stdout)
    assert all(0 < cell["metrics"]["agg"]["mean"] < 1 for cell in report["cells"])

    assert [task["state"] for task in status["downstream"]] == ["completed"] * 2 * (2 + 4)
    assert list(out.glob("artifacts/*/artifacts/report/figures/relearning*.pdf"))

    # From Python, the same sweep has nothing left to run.
    table = run_sweep("smoke", out=out).results()
    assert list(table["agg"][2:]) == [cell["metrics"]["agg"]["mean"] for cell in report["cells"]]

    client = MlflowClient(f"sqlite:///{(out / 'mlflow.db').rename(tmp_path / 'mlflow.db')}")
    experiment = client.get_experiment_by_name("smoke").experiment_id
    runs = client.search_runs([experiment], "tags.level = 'trial' and tags.state = 'completed'")
    assert len(runs) == sum(trial["state"] == "completed" for trial in status["trials"])
    assert all({"agg", "mem", "priv", "util", "loss"} <= run.data.metrics.keys() for run in runs)


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")
def test_two_deepspeed_workers_under_tune_and_train_give_the_scores_of_plain_torch(tmp_path):
    cells = ("cells.optimizer=[adamw,muon]", "search.lr=1e-3", "model.retrain=tiny-random")
    layout = ("train.engine=deepspeed", "train.workers=2", "train.micro_batch_size=1")
    layout += ("train.finetune_on=train",)
    printed = watched(
        tmp_path, "run", "smoke", *SMALL, *cells, *layout, "--out", tmp_path / "two", "--json"
    )
    assert len(json.loads(printed)["cells"]) == 2
    found = own_trials(RunFolder(str(tmp_path / "two")))
    expected = own_trials(run_inline(small_sweep(*cells), tmp_path / "one"))
    assert found.keys() == expected.keys()
    for name, history in expected.items():
        for two, one in zip(found[name].steps, history.steps, strict=True):
            assert two.metrics == pytest.approx(one.metrics, abs=1e-4)
            assert two.logged == pytest.approx(one.logged, rel=1e-3)


def test_more_workers_than_the_cluster_has(tmp_path):
    result = sweep("run", "smoke", "train.workers=9999", "--out", tmp_path / "out")
    assert (result.returncode, "lower train.workers" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
