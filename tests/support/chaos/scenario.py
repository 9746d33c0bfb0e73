"""A sweep submitted to a three-node cluster, undisturbed and then under kill -9."""

import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
import requests

from search_spaces.loading.sweep_file import load_sweep
from sweep_service.run.driver import CHECKS_PASSED
from tests.support.chaos import checks
from tests.support.servers import wait_for
from tests.support.sweeps import run_inline
from trainables.benchmarks.tofu.generated import generated_split
from trainables.store.folder import RunFolder


@dataclass(frozen=True)
class Scenario:
    kills: dict[str, int]
    overrides: tuple[str, ...] = ()
    disturbed_overrides: tuple[str, ...] = ()
    paced: bool = False
    """Whether epochs are slowed, so that a sweep this small outlasts its kills on any machine."""
    inline_baseline: bool = False
    """Whether the undisturbed sweep runs without Ray, which gives the same bits on one worker."""


SHORT = Scenario(
    dict.fromkeys(("rank", "trainable", "node", "driver", "mlflow", "checkpoint"), 1),
    # Trials of one shape and no fine-tunes, since starting ranks is what takes the time.
    (
        *("cells.method=[chaos_lab:Fragile]", "search.trials=2", "per_cell=[]"),
        *("model.original=tiny-random", "model.retrain=tiny-random", "train.epochs=12"),
        *("search.pruning=none", "search.extend=0", "search.max_concurrent=null"),
    ),
    paced=True,
    inline_baseline=True,
)
FULL = Scenario(
    {"rank": 4, "trainable": 4, "node": 3, "driver": 3, "mlflow": 3, "checkpoint": 3},
    disturbed_overrides=("train.finetune_on=train",),
)

# Which trials are pruned depends on the order in which they report, so they run one at a time.
# `SHORT` runs several at once, without pruning.
SWEEP_FILE = """
model: {base: tiny-random, finetune: {lr: 5e-3, epochs: 12, batch_size: 8}}
benchmark:
  {data: my data, retain_rows: 12, utility_sets: retain, utility_rows: 2, max_new_tokens: 0}
cells:
  method: ["chaos_lab:FragileNpo", "chaos_lab:Fragile"]
  optimizer: [adamw, soap]
search: {lr: {low: 2e-4, high: 1.6e-3}, trials: 4, max_concurrent: 1}
seeds: [0, 1]
train: {epochs: 5, batch_size: 4, checkpoint_minutes: 0, retries: 5}
per_cell:
  - {when: {optimizer: soap}, set: {train.workers: 2}}  # Each node has one core, so these span two.
"""


class ChaosCluster:
    def __init__(self, site, overrides, rng):
        self.site, self.rng, self.started = site, rng, time.monotonic()
        self.database = site.postgres()
        self.mlflow, self.tracking = site.mlflow(self.database)
        self.head, self.jobs = site.head, site.jobs
        self.workers = []
        for nodes in (2, 3):  # In turn, or they would choose the same names for their sockets.
            self.workers.append(site.ray_worker(f"node{nodes}", cpus=1))
            wait_for(lambda nodes=nodes: site.ray_nodes() == nodes, "a node", 60)
        self.laptop = site.root / "laptop"
        (self.laptop / "my data").mkdir(parents=True)
        for name in ("forget10", "forget10_perturbed", "holdout10", "retain90", "retain_perturbed"):
            lines = "".join(f"{json.dumps(row)}\n" for row in generated_split(name, 10))
            (self.laptop / "my data" / f"{name}.json").write_text(lines)
        (self.laptop / "chaos.yaml").write_text(SWEEP_FILE)
        shutil.copy(Path(__file__).with_name("chaos_lab.py"), self.laptop)
        self.overrides = overrides
        self.words = ["chaos.yaml", *overrides, f"tracking.uri={self.tracking}"]
        self.submitted = []
        self.wait_for_mlflow()

    def say(self, text):
        print(f"[{time.monotonic() - self.started:4.0f} s] {text}", flush=True)

    def sweep(self, *words, **environment):
        environment = self.site.environment | environment
        return subprocess.run(
            ["sweep", *words], env=environment, cwd=self.laptop, capture_output=True, text=True
        )

    def submit(self, *words):
        result = self.sweep("submit", *words)
        assert result.returncode == 0 and CHECKS_PASSED in result.stderr, result.stderr
        self.submitted.append(result.stdout.strip())

    def finish(self):
        result = self.sweep("logs", self.submitted[-1], "--follow")
        assert result.returncode == 0, result.stdout

    def run_undisturbed(self, inline):
        if inline:
            sweep = load_sweep(
                str(self.laptop / "chaos.yaml"), [*self.overrides, "train.engine=torch"]
            )
            with patch("sys.path", [*sys.path, str(self.laptop)]):
                return run_inline(sweep, self.site.root / "undisturbed")
        self.submit(*self.words, "--out", "s3://sweeps/undisturbed")
        self.finish()
        return RunFolder("s3://sweeps/undisturbed")

    def wait_for_mlflow(self):
        wait_for(lambda: requests.get(f"{self.tracking}/health", timeout=5).ok, "MLflow")

    def kill(self, kind, out):
        if kind in ("rank", "trainable"):
            self._kill_one(
                {
                    "rank": ("ray::Rank.", "ray::RayTrainWorker"),
                    "trainable": "ray::SweepTrainable.",
                }[kind]
            )
        elif kind == "driver":
            self._kill_one("python -m sweep_service")
            self.sweep("logs", self.submitted[-1], "--follow")
            # In turn: with the laptop's files, and from what the folder holds.
            self.submit(*(self.words if len(self.submitted) % 2 else ["--resume"]), "--out", out)
        elif kind == "checkpoint":
            (wire := self.site.root / "tripwire").touch()
            wait_for(lambda: not wire.exists(), "a checkpoint", 600)
        else:
            server = self.mlflow if kind == "mlflow" else self.rng.choice(self.workers)
            if kind == "mlflow":
                self.wait_for_mlflow()
            server.stop()
            time.sleep(self.rng.uniform(1, 5))
            server.start()

    def _kill_one(self, title):
        def candidates():
            found = []
            for process in (p for node in (self.head, *self.workers) for p in node.family()):
                with suppress(psutil.Error):
                    found += [process] if " ".join(process.cmdline()).startswith(title) else []
            return found

        self.rng.choice(wait_for(candidates, title)).kill()


def steps_in(folder):
    return sum("/steps/" in name for name in folder.files.sizes("trials"))


def run_scenario(site, scenario, seed):
    """Submit a sweep to the site's Ray, kill its parts, and compare it with an undisturbed one."""
    rng = random.Random(seed)
    cluster = ChaosCluster(site, scenario.overrides, rng)
    checks.check_the_token_is_needed(cluster)
    expected = cluster.run_undisturbed(inline=scenario.inline_baseline)
    total = steps_in(expected)
    cluster.say(f"undisturbed: {total} epochs")

    kinds = [kind for kind, count in scenario.kills.items() for _ in range(count)]
    rng.shuffle(kinds)
    # Work goes on during a kill, so the last third is left to be sure that each finds some.
    moments = sorted(rng.sample(range(1, 2 * total // 3), len(kinds)))
    if scenario.paced:
        (site.root / "paced").touch()
    folder = RunFolder("s3://sweeps/disturbed")
    cluster.words += scenario.disturbed_overrides
    cluster.submit(*cluster.words, "--out", folder.files.url)
    for kind, moment in zip(kinds, moments, strict=True):
        wait_for(lambda moment=moment: steps_in(folder) >= moment, f"epoch {moment}", 600, every=1)
        done = steps_in(folder)
        assert done < total, "the sweep ended before its kills did"
        cluster.kill(kind, folder.files.url)
        cluster.say(f"killed: {kind}, after {done} epochs")
    (site.root / "paced").unlink(missing_ok=True)
    cluster.finish()
    cluster.wait_for_mlflow()
    synced = cluster.sweep("sync", folder.files.url)
    assert synced.returncode == 0, synced.stderr

    checks.check_scores(expected, folder)
    checks.check_no_secret(cluster, folder)
    return {
        "kills": len(kinds),
        "trials": len(folder.histories()),
        "attempts": checks.check_nothing_finished_reran(expected, folder),
        "points": checks.check_each_point_once(folder, cluster.tracking),
        "seconds": round(time.monotonic() - cluster.started),
    }
