"""A real Ray cluster on loopback, through the Jobs API and by joining it.

The tests share one cluster, which grows: the first needs it to have one node.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import requests

from tests.support import scripted_sweeps
from tests.support.chaos.scenario import SHORT, run_scenario
from tests.support.commands import QUICK, copy_trouble_lab, sweep, trouble_cells
from tests.support.servers import Site, missing, wait_for
from trainables.runtime.node_checks import driver_cuda_version
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow

LOGICAL_GPUS = Path(__file__).parents[1] / "support/logical_gpus"


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site.s3_client = {} if missing("weed") else site.s3()
        site.ray_head(cpus=1)
        copy_trouble_lab(site.root)
        site.sweep = lambda *words: sweep(*words, env=site.environment, cwd=site.root)
        yield site


def placement_groups(site):
    token = {"Authorization": f"Bearer {site.secrets['RAY_AUTH_TOKEN']}"}
    answer = requests.get(f"{site.jobs}/api/v0/placement_groups", headers=token, timeout=30)
    states = [group["state"] for group in answer.json()["data"]["result"]["result"]]
    return sorted(state for state in states if state != "REMOVED")


def test_a_job_asks_for_all_that_the_cluster_could_grow_to_and_stops_cleanly(site, tmp_path):
    words = (*QUICK, trouble_cells("sleepy"), "search.trials=5", "autoscaling={nodes: 3, cpus: 1}")
    words += ("--notify-command", 'echo "told: $SWEEP_NAME ${SWEEP_STATE}"')
    submitted = site.sweep("submit", "smoke", *words, "--out", tmp_path, "--json")
    assert submitted.returncode == 0, submitted.stderr
    job = json.loads(submitted.stdout)["job"]
    wait_for(lambda: placement_groups(site) == ["CREATED", "PENDING", "PENDING"], "the demand")
    [listed] = json.loads(site.sweep("list", "--address", site.jobs, "--json").stdout)["sweeps"]
    assert (listed["job"], listed["out"], listed["state"]) == (job, str(tmp_path), "running")

    assert "has stopped" in site.sweep("stop", job).stdout
    log = site.sweep("logs", job).stdout
    assert "Stopped: received SIGTERM" in log and "told: smoke stopped" in log
    assert RunFolder(str(tmp_path)).files.names("leases") == []
    wait_for(lambda: placement_groups(site) == [], "the resources to be given back")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (("--out", "relative"), "give --out an absolute path"),
        (("tracking.uri=http://me:hunter2@mlflow", "--out", "/runs"), "holds a password"),
    ],
)
def test_what_cannot_travel_is_refused(site, words, advice):
    result = site.sweep("submit", "smoke", *words)
    assert result.returncode == 2 and advice in result.stderr and "hunter2" not in result.stderr


def test_doctor_tries_a_plug_in_on_a_worker(site, tmp_path):
    words = (*QUICK, trouble_cells("ascent"), "train.device=cpu", "--gpu", "--json")
    result = site.sweep("doctor", "smoke", *words, "--out", tmp_path, "--address", site.jobs)
    checks = {each["check"]: each for each in json.loads(result.stdout)["checks"]}
    assert result.returncode == 0, checks
    assert (
        checks["gpu"]["verdict"] == "warning" and "on CPU: a step took" in checks["step"]["detail"]
    )
    assert list(tmp_path.iterdir()) == []


class TestWithASecondNodeThatHasTwoLogicalGpus:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def node(site):
        path = os.pathsep.join(filter(None, [str(LOGICAL_GPUS), os.getenv("PYTHONPATH")]))
        variables = f"PYTHONPATH={path}", f"GPU_LOG={site.root}/gpus", "CUDA_VISIBLE_DEVICES=0,1"
        node = site.ray_worker("gpus", 5, "--num-gpus", 2, within=["env", *variables])
        wait_for(lambda: site.ray_nodes() == 2, "a second node")
        yield
        node.process.terminate()  # So that it tells the head.
        wait_for(lambda: site.ray_nodes() == 1, "the node to leave")
        node.stop()

    def test_ranks_get_a_gpu_each_or_share_one_by_fractions(self, site):
        command = [sys.executable, "-P", LOGICAL_GPUS / "fill_cluster.py", site.ray_address]
        printed = subprocess.check_output(command, env=site.environment, timeout=300)
        # Five cores and 2 / 0.4 GPUs would hold five, but a share is of one card.
        shared = [["0"], ["0"], ["1"], ["1"]]
        found = json.loads(printed)
        assert (found["0.4"], found["two workers"]) == (shared, [["0", "1"]])
        # `sweep doctor --gpu` asks only the node that has them, and sees that they are not real.
        [(passed, detail)] = found["drivers"]
        assert driver_cuda_version() or (not passed and "there is no GPU" in detail)

    def test_a_sweep_that_holds_both_lets_a_small_one_and_a_wide_one_through(self, site, tmp_path):
        def command(*sweeps):
            return [sys.executable, scripted_sweeps.__file__, site.ray_address, tmp_path, *sweeps]

        def trials(name):
            return RunFolder(str(tmp_path / name)).histories().values()

        def finished_trials():
            return len(list(tmp_path.glob("endless/trials/cell*/outcomes/*")))

        first = site.serve("endless", *command("endless"))
        try:
            wait_for(lambda: placement_groups(site) == ["CREATED"] * 2, "it to hold both GPUs")
            subprocess.run(
                command("impatient", "small", "wide"), env=site.environment, timeout=300, check=True
            )
            listed = json.loads(site.sweep("list", "--address", site.jobs, "--json").stdout)
            assert ("endless", "running") in [(s["name"], s["state"]) for s in listed["sweeps"]]
            before = finished_trials()
            wait_for(lambda: finished_trials() > before, "the first sweep to go on")
        finally:
            first.stop()
        assert [(run.pause, run.done) for run in trials("impatient")] == [("budget", 0)]
        assert [run.state for run in trials("small")] == ["completed"] * 3
        assert [run.state for run in trials("wide")] == ["completed"] * 5
        assert sum(bool(run.trial.task) for run in trials("wide")) == 2
        # Giving way costs no attempt.
        assert {run.attempts for run in trials("endless")} <= {0, 1}
        wait_for(lambda: placement_groups(site) == [], "the resources to be given back")

    def test_a_joined_sweep_runs_its_trials_and_downstream_tasks_there(self, site, tmp_path):
        words = ("train.gpus_per_worker=0.5", "train.precision=fp32", "search.max_concurrent=1")
        words += ("downstream={relearning: {share: 0.5, epochs: 1}}",)
        place = ("--out", tmp_path, "--address", site.ray_address)
        result = site.sweep("run", "smoke", *QUICK, *words, *place)
        assert result.returncode == 0, result.stderr

        tasks = [run for run in RunFolder(str(tmp_path)).histories().values() if run.trial.task]
        assert {run.state for run in tasks} == {"completed"}
        assert any(run.trial.subject for run in tasks) and all(run.metrics for run in tasks)
        started = list(map(json.loads, (site.root / "gpus").read_text().splitlines()))
        kinds = [kind for kind, *_ in started]
        assert "rank" in kinds and kinds.count("task") == len(tasks)
        assert all(given in ([True, "0", 0.5], [True, "1", 0.5]) for _, *given in started)


@pytest.mark.skipif(missing("weed", "postgres", "initdb"), reason="needs `make servers`")
def test_a_submitted_sweep_loses_nothing_to_one_kill_of_each_kind(site):
    with patch.dict(os.environ, site.s3_client):
        assert run_scenario(site, SHORT, seed=0)["kills"] == 6


def test_a_folder_that_one_node_cannot_see_is_refused_and_doctor_says_why(site, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    own_disk = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path]
    nodes = site.ray_nodes()
    site.ray_worker("apart", 1, within=own_disk)
    wait_for(lambda: site.ray_nodes() > nodes, "another node")
    words = ("smoke", *QUICK, "--out", tmp_path / "out", "--address")

    refused = site.sweep("run", *words, site.ray_address)
    assert refused.returncode == 2 and "cannot see" in refused.stderr, refused.stderr
    doctor = site.sweep("doctor", *words, site.jobs, "--json")
    checks = {each["check"]: each for each in json.loads(doctor.stdout)["checks"]}
    assert doctor.returncode == 1 and "cannot see" in checks.pop("resources")["detail"]
    assert [each["verdict"] for each in checks.values()] == ["ok"] * 5
    assert list(tmp_path.iterdir()) == []
