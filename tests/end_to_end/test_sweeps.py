"""The `sweep` command on a real embedded Ray, with DeepSpeed and MLflow."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from tests.support.sweeps import SMALL, own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow

SWEEP = str(Path(sys.executable).with_name("sweep"))
OFFLINE = os.environ | {"HF_HUB_OFFLINE": "1"}

# Loaded by every Python process of the sweep. It stops a look-up or connection before it is made.
GUARD = """
import os, sys

def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["STRAY_HOSTS"], "a") as log:
            print(host, sys.argv[0], file=log)
        raise OSError("not loopback")

sys.addaudithook(guard)
"""


def sweep(*words, **options):
    command = [SWEEP, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, env=OFFLINE, timeout=900, **options
    )


def watched(tmp_path, *words):
    """Run a sweep, noting where its processes listen and whom they try to reach."""
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "stray").touch()
    environment = OFFLINE | {"PYTHONPATH": str(tmp_path), "STRAY_HOSTS": str(tmp_path / "stray")}
    addresses, family = set(), set()
    with (tmp_path / "stdout").open("w") as stdout, (tmp_path / "stderr").open("w") as stderr:
        driver = psutil.Popen(
            [SWEEP, *map(str, words)], stdout=stdout, stderr=stderr, env=environment
        )
        while driver.poll() is None:
            family |= {driver, *driver.children(recursive=True)}
            for process in family:
                with suppress(psutil.Error):
                    sockets = process.net_connections()
                    addresses |= {
                        end.ip for each in sockets for end in (each.laddr, each.raddr) if end
                    }
            time.sleep(1)
    assert driver.returncode == 0, (tmp_path / "stderr").read_text()
    assert (tmp_path / "stray").read_text() == ""
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    _, alive = psutil.wait_procs(family, timeout=20)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    return (tmp_path / "stdout").read_text()


def test_smoke(tmp_path):
    out = tmp_path / "a folder?"
    printed = watched(tmp_path, "run", "smoke", "--out", out)
    assert all(text in printed for text in ("npo × soap", "Retrain", "Agg*", f"ui '{out}'"))

    status = json.loads(sweep("status", out, "--json").stdout)
    assert status["state"] == "completed"
    assert len(status["trials"]) == json.loads(sweep("plan", "smoke", "--json").stdout)["trials"]
    report = json.loads(sweep("report", out, "--json").stdout)
    assert all(0 < cell["metrics"]["agg"]["mean"] < 1 for cell in report["cells"])

    client = MlflowClient(f"sqlite:///{(out / 'mlflow.db').rename(tmp_path / 'mlflow.db')}")
    experiment = client.get_experiment_by_name("smoke").experiment_id
    runs = client.search_runs([experiment], "tags.level = 'trial' and tags.state = 'completed'")
    assert len(runs) == sum(trial["state"] == "completed" for trial in status["trials"])
    assert all({"agg", "mem", "priv", "util", "loss"} <= run.data.metrics.keys() for run in runs)


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")
def test_two_deepspeed_workers_give_the_scores_of_plain_torch(tmp_path):
    cells = ("cells.optimizer=[adamw,muon]", "search.lr=1e-3")
    layout = ("train.engine=deepspeed", "train.workers=2", "train.micro_batch_size=1")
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


def test_a_failing_plug_in_costs_only_its_own_cell(tmp_path):
    (tmp_path / "my_lab.py").write_text(
        "def ascent(forget, retain):\n    return -forget.nll()\n"
        "def broken(forget, retain):\n    raise KeyError('oops')\n"
    )
    methods = "cells.method=[my_lab:ascent,my_lab:broken]"
    options = (*SMALL, methods, "search.max_concurrent=1")
    result = sweep("run", "smoke", *options, "--out", "out", cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    good, bad = own_trials(RunFolder(str(tmp_path / "out"))).values()
    assert (good.state, bad.state) == ("completed", "failed")
    assert "my_lab.py" in bad.outcome.traceback
    assert "KeyError: 'oops'" in result.stdout


def test_more_workers_than_the_cluster_has(tmp_path):
    result = sweep("run", "smoke", "train.workers=9999", "--out", tmp_path / "out")
    assert (result.returncode, "lower train.workers" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
