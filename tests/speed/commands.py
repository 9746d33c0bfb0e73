"""Wall seconds of the quick commands, the median of five, beside Python's importing torch."""

import statistics
import subprocess
import sys
import tempfile
import time

from tests.speed.driver import SWEEP
from tests.support.sweeps import run_inline, small_sweep


def seconds(*command):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        run_inline(small_sweep("cells.method=[grad_diff,npo]", "search.trials=8"), folder)
        return {
            "--help": seconds(SWEEP, "--help"),
            "plan tofu-1b": seconds(SWEEP, "plan", "tofu-1b"),
            "status": seconds(SWEEP, "status", folder),
            "import torch": seconds(sys.executable, "-c", "import torch"),
        }
