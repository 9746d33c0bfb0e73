"""Runs the parts of `make gpu-check`, and prints and stores what they find."""

import argparse
import gc
import json
import math
import tempfile
import time
import traceback
from pathlib import Path

import torch
import transformers

from sweep_service.cluster.machine import package_versions
from tests.gpu import inference, speed, training
from tests.gpu.comparison import Comparison
from tests.gpu.meter import device_name
from tests.gpu.setting import HAS_DEEPSPEED, SIZES, Setting
from trainables.modeling.devices import keep_freed_memory

PARTS = {
    "scoring": inference.check_scoring,
    "generation": inference.check_generation,
    "losses": training.check_losses,
    "optimizers": training.check_optimizers,
    "resuming": training.check_resuming,
    "speed": speed.measure_speed,
    "deepspeed": training.check_deepspeed,
}


def main(words):
    """Returns the exit code: 1 if a result is wrong or a part raised. A slow figure is no error."""
    options = _parse(words)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    size = options.size or ("full" if device.type == "cuda" else "small")
    report = {"device": device_name(device), "size": size, "versions": package_versions()}
    report |= {"passed": False, "checks": [], "figures": [], "skipped": [], "seconds": {}}
    if device.type == "cpu":
        print("torch sees no GPU. This runs on CPU, and its figures say nothing about a GPU.")
        keep_freed_memory()  # As a rank does.
    print(f"{report['device']}, size {size}, torch {torch.__version__}", flush=True)
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(SIZES[size], device, Path(scratch))
        for part in options.parts or PARTS:
            started = time.monotonic()
            _run_part(part, setting, report)
            report["seconds"][part] = round(time.monotonic() - started, 1)
            _write(options.json, report)  # So that a run which is cut short leaves something.
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()

    failed = [check["name"] for check in report["checks"] if not check["passed"]]
    _write(options.json, report | {"passed": not failed})
    print(f"FAILED: {'; '.join(failed)}" if failed else f"{len(report['checks'])} checks passed")
    return int(bool(failed))


def _parse(words):
    parser = argparse.ArgumentParser("python -m tests.gpu")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--size", choices=SIZES, help="full on a GPU, and otherwise small")
    parser.add_argument("--json", type=Path, help="a file for the results")
    options = parser.parse_args(words)
    for part in set(options.parts) - PARTS.keys():
        parser.error(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
    return options


def _run_part(part, setting, report):
    if part == "deepspeed" and not HAS_DEEPSPEED:
        print("skipped  DeepSpeed is not installed, so all else uses the torch engine")
        report["skipped"].append(part)
        return
    try:
        for result in PARTS[part](setting):
            (_add_check if isinstance(result, Comparison) else _add_figure)(result, report)
            gc.collect()  # A model in a cycle would stay on the card.
    except Exception as error:  # The other parts can still say something.
        traceback.print_exc()
        _add_check(Comparison(f"{part} raised {error!r:.200}", math.nan, 0), report)


def _add_check(check, report):
    error, limit = float(check.error), float(check.limit)
    verdict = "ok" if check.passed else "FAILED"
    print(f"{verdict:9}{check.name}: error {error:.2g}, limit {limit:.2g}", flush=True)
    numbers = {"error": error, "limit": limit}
    numbers = {key: value if math.isfinite(value) else None for key, value in numbers.items()}
    report["checks"].append({"name": check.name, "passed": bool(check.passed), **numbers})


def _add_figure(figure, report):
    if not report["figures"]:
        print(f"\n{'':24}{'ours':>10}{'plain':>10}{'gain':>8}{'planned':>10}")
    values = figure.ours, figure.plain, figure.planned
    ours, plain, planned = (f"{float(f'{value:.4g}'):g}" if value else "-" for value in values)
    numbers = f"{ours:>10}{plain:>10}{figure.gain:7.2f}×{planned:>10}"
    print(f"{figure.name:24}{numbers}  {figure.unit}", flush=True)
    fields = {key: getattr(figure, key) for key in ("unit", "ours", "plain", "gain", "planned")}
    report["figures"].append({"name": figure.name.strip(), **fields})


def _write(path, report):
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(report, indent=1))
