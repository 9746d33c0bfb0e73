"""Failures and interruptions, on a real embedded Ray."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from sweep_service.reporting.analysis.results import Results
from tests.support.commands import (
    OFFLINE,
    QUICK,
    SWEEP,
    copy_trouble_lab,
    invoke,
    survivors,
    sweep,
    trouble_cells,
)
from tests.support.scripted_trials import decisions
from tests.support.servers import wait_for
from tests.support.sweeps import SMALL, own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_errors_stalls_and_lack_of_memory_or_disk_cost_only_what_they_must(tmp_path):
    lab = copy_trouble_lab(tmp_path)
    words = (*QUICK, trouble_cells("sleepy", "ascent", "broken", "greedy"), "train.retries=1")
    # The limit must outlast a rank's start on a busy machine. The others run while it passes.
    words += ("per_cell=[{when: {method: sleepy}, set: {train.stall_minutes: 1.5}}]",)
    secret = OFFLINE | {"LAB_TOKEN": "hunter2hunter2"}
    result = sweep("run", "smoke", *words, "--out", "out", cwd=lab, env=secret)
    assert result.returncode == 1, result.stderr
    folder = RunFolder(str(lab / "out"))
    found = {name.partition("-")[0]: each for name, each in own_trials(folder).items()}
    assert {name: (each.state, each.attempts) for name, each in found.items()} == {
        "ascent": ("completed", 1),
        "broken": ("failed", 1),
        "greedy": ("completed", 2),
        "sleepy": ("completed", 2),
    }
    assert found["sleepy"].metrics == found["ascent"].metrics
    assert found["greedy"].metrics == pytest.approx(found["ascent"].metrics, abs=1e-4)
    assert "trouble_lab.py" in found["broken"].outcome.traceback
    assert "KeyError: 'oops [secret]'" in result.stdout and "stall_minutes" in result.stderr
    assert not any(b"hunter2" in folder.files.read(name) for name in folder.files.sizes())
    logs = {n: invoke("logs", lab / "out", "--trial", found[n].trial.id).stdout for n in found}
    assert logs["broken"].count("about to fail with [secret]") == found["broken"].attempts
    assert "trouble_lab.py" in logs["broken"] and "about to fail" not in logs["ascent"]
    assert "falling asleep" in logs["sleepy"]  # Though it was killed.

    # Resuming retries the failed trial alone, and then meets a new cell that fills the disk.
    (lab / "mended").touch()
    cells = trouble_cells(*found, "wasteful")
    result = sweep("resume", "out", cells, "search.max_concurrent=1", cwd=lab)
    resumed = {name.partition("-")[0]: each for name, each in own_trials(folder).items()}
    assert {name: (resumed[name].state, resumed[name].attempts) for name in found} == {
        name: ("completed", each.attempts + (name == "broken")) for name, each in found.items()
    }
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "a disk is full (No space left on device)" in result.stderr
    status = json.loads(invoke("status", lab / "out", "--json").stdout)
    assert status["state"] == "interrupted"
    assert sorted(trial["state"] for trial in status["trials"]) == ["completed"] * 4 + ["paused"]


def test_a_sweep_that_is_stopped_killed_and_moved_gives_the_same_table(tmp_path):
    words = ("search.pruning=forecast", "search.trials=6", "search.lr={low: 1e-4, high: 0.1}")
    words += ("seeds=[0,1]", "train.epochs=10", "train.batch_size=1")
    words += ("search.max_concurrent=1", "train.checkpoint_minutes=0")
    command, out = ["run", "smoke", *SMALL, *words, "--out"], tmp_path / "0"

    def steps():
        return len(list(out.glob("trials/npo*/steps/*.json")))

    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGKILL):
        goal = steps() + 2
        with (tmp_path / "log").open("w+") as log:
            options = {"env": OFFLINE, "stderr": log, "stdout": subprocess.DEVNULL}
            # If the tests run under nohup, the driver would inherit that.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
            driver = psutil.Popen([SWEEP, *command, out], start_new_session=True, **options)
            try:
                if number == signal.SIGINT:
                    wait_for((out / "trials").exists, "a start")
                    second = sweep(*command, out)
                    assert second.returncode == 2 and f"process {driver.pid}" in second.stderr
                wait_for(lambda goal=goal: steps() >= goal, "two more epochs")
                family = driver.children(recursive=True)
            finally:
                # A terminal sends Ctrl-C and its own closing to the whole group.
                from_terminal = number in (signal.SIGINT, signal.SIGHUP)
                (os.killpg if from_terminal else os.kill)(driver.pid, number)
            code = driver.wait(timeout=120)
        if number != signal.SIGKILL:
            said = (tmp_path / "log").read_text()
            assert code == 128 + number and "Traceback" not in said and "sweep resume" in said
            assert not any(b'"failed"' in e.read_bytes() for e in out.glob("trials/*/outcomes/*"))
            assert not (out / ".running-inputs").exists()
        else:  # Ray's two agents take up to two minutes to notice.
            for agent in (each for each in survivors(family, 5) if "Agent" in each.name()):
                agent.kill()
        assert survivors(family) == []
        assert json.loads(invoke("status", out, "--json").stdout)["state"] == "interrupted"
        command, out = ["resume"], out.rename(tmp_path / f"moved after {number.name}")

    # As under `| head`, nobody reads what it prints.
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([SWEEP, "resume", out], stdout=writing, stderr=writing, env=OFFLINE, check=True)
    os.close(writing)
    found, expected = RunFolder(str(out)), run_inline(small_sweep(*words), tmp_path / "calm")
    assert decisions(own_trials(found).values()) == decisions(own_trials(expected).values())
    assert Results(found).cells[0].metrics == Results(expected).cells[0].metrics
    assert Results(found).cells[0].states["pruned"] > 0
