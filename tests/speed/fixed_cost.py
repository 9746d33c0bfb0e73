"""The fixed cost of `sweep run`: a one-epoch sweep of a tiny model, against the release before.

Both sides run the same command, on references that they must fine-tune from `model.base`. Today's
code runs twice, with an empty shared cache and then with the one that this filled. Nearly all of
the time is fixed cost, since the trials themselves take about a second.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

ROOT, RELEASED = Path(__file__).parents[2], "00788c1"
RELEASED_NEEDS = "omegaconf==2.4.0"
PACKAGES = ("search_spaces", "trainables", "sweep_service")
SWEEP = (
    *("smoke", "cells.method=[npo]", "cells.optimizer=[adamw]", "seeds=[0]", "downstream=[]"),
    *("search.trials=1", "search.pruning=none", "train.epochs=1", "model.finetune.epochs=1"),
    *("benchmark.generated_authors=10", "benchmark.retain_rows=6", "benchmark.utility_rows=2"),
)


def run(code, scratch, name):
    """Wall seconds, and the CPU seconds of the driver and every process that it starts."""
    path = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "SWEEP_CACHE": str(scratch / "cache")}
    command = [sys.executable, "-m", "sweep_service", "run", *SWEEP, "--out", name]
    start, spent = time.perf_counter(), {}
    with (scratch / f"{name}.log").open("w+") as log:
        driver = psutil.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=log)
        while driver.poll() is None:
            with suppress(psutil.Error):
                for process in (driver, *driver.children(recursive=True)):
                    with suppress(psutil.Error):
                        spent[process] = sum(process.cpu_times()[:2])
            time.sleep(0.2)
    assert driver.returncode == 0, (scratch / f"{name}.log").read_text()
    return {"wall": time.perf_counter() - start, "cpu": sum(spent.values())}


def measure():
    with tempfile.TemporaryDirectory() as folder:
        scratch, released = Path(folder), Path(folder, "code")
        archive = subprocess.check_output(["git", "archive", RELEASED, *PACKAGES], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(released, filter="data")
        if not find_spec("omegaconf"):  # Into the temporary folder, since today's code needs none.
            install = ["install", "--quiet", "--target", released, RELEASED_NEEDS]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        sources = [root / package for root in (released, ROOT) for package in PACKAGES]
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)
        sides = {"released": released, "first": ROOT, "second": ROOT}
        seconds = {name: run(code, scratch, name) for name, code in sides.items()}
        assert "Fine-tuning" not in (scratch / "second.log").read_text()
    ratios = {
        f"{name}_{clock}": value / seconds["released"][clock]
        for name in ("first", "second")
        for clock, value in seconds[name].items()
    }
    return seconds | {"ratios": ratios, "load": os.getloadavg()[0]}
