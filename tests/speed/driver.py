"""The driver's cost a trial, MLflow included, over 100 to 10,000 trivial trials in one cell."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.commands import SWEEP

FILE = """
model: {original: tiny-random}
benchmark: tests.speed.idle:Constant
method: tests.speed.idle:Idle
train: {epochs: 3}
"""


def run(trials):
    """From the twentieth trial, when start-up is over, to near the last: some rates round alike."""
    with tempfile.TemporaryDirectory() as scratch:
        file, issued = Path(scratch, "idle.yaml"), Path(scratch, "out/trials")
        file.write_text(FILE)
        command = [SWEEP, "run", file, f"search.trials={trials}", "--out", issued.parent]
        driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        samples = []
        while driver.poll() is None:
            count = len(list(issued.iterdir())) if issued.is_dir() else 0
            if count >= 20 and not (samples and samples[-1][0] > 0.9 * trials):
                cpu, memory = sum(driver.cpu_times()[:2]), driver.memory_info().rss / 2**20
                samples.append((count, time.monotonic(), cpu, memory))
            time.sleep(0.25)
        assert driver.returncode == 0
    count, wall, cpu, _ = (
        last - first for first, last in zip(samples[0], samples[-1], strict=True)
    )
    return {
        "cpu_seconds_a_trial": cpu / count,
        "wall_seconds_a_trial": wall / count,
        "memory_mb": samples[-1][3],
    }


def measure():
    runs = {trials: run(trials) for trials in (100, 1000, 10_000)}
    return runs | {"ratios": {key: runs[10_000][key] / runs[100][key] for key in runs[100]}}
