"""`sweep plan`'s memory a rank, against the peak resident memory of a real sweep's rank."""

import json
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.speed.setting import SMOLLM, tofu_folder
from tests.support.commands import SWEEP

CASES = (("adamw", 4), ("soap", 4), ("adamw", 16))


def peak_of_ranks(*words):
    driver, peak = psutil.Popen([SWEEP, "run", *words], stdout=subprocess.DEVNULL), 0
    while driver.poll() is None:
        for process in driver.children(recursive=True):
            with suppress(psutil.Error, OSError, TypeError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
        time.sleep(0.25)
    assert driver.returncode == 0
    return peak


def case(optimizer, batch):
    """Two epochs of one step each, so that the second meets the optimizer's state."""
    with tempfile.TemporaryDirectory() as scratch:
        for file in Path(tofu_folder()).glob("*.json"):
            rows = file.read_text().splitlines(keepends=True)[:batch]
            Path(scratch, file.name).write_text("".join(rows))
        sweep = {
            "model": {"original": SMOLLM, "retrain": SMOLLM},
            "benchmark": {"data": scratch, "utility_sets": "retain", "max_new_tokens": 0},
            "optimizer": optimizer,
            "search": {"lr": 1e-5, "max_concurrent": 1},
            "train": {"epochs": 2, "batch_size": batch, "device": "cpu"},
        }
        (file := Path(scratch, "sweep.yaml")).write_text(json.dumps(sweep))
        measured = peak_of_ranks(file, "--out", f"{scratch}/out")
        plan = json.loads(subprocess.check_output([SWEEP, "plan", file, "--json"]))
    estimate = plan["memory_bytes"]
    return {"estimate_gb": estimate / 1e9, "peak_gb": measured / 1e9, "ratio": estimate / measured}


def measure():
    return {f"{optimizer}, batch {batch}": case(optimizer, batch) for optimizer, batch in CASES}
