"""`make bench [ONLY=name]`: each benchmark times both of its sides in one run, on one thread."""

import importlib
import json
import os
import sys

NAMES = (
    "commands",
    "try_trial",
    "fixed_cost",
    "optimizer_step",
    "training_step",
    "step_overhead",
    "evaluation",
    "driver",
    "cell",
    "memory",
    "sampling",
    "streaming",
    "stress_tests",
    "time_left",
)

os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
os.environ["SWEEP_CACHE"] = "off"

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        measured = json.dumps(importlib.import_module(f"tests.speed.{name}").measure())
        print(
            name,
            json.loads(measured, parse_float=lambda text: float(f"{float(text):.4g}")),
            flush=True,
        )
