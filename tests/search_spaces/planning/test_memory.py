"""Every GPU preset fits, and `sweep plan` knows how much it needs, by traces at full size."""

import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch

import search_spaces
from search_spaces.loading.sweep_file import load_sweep
from tests.support import hollow_tensors
from tests.support.hollow_tensors import HollowTensors
from tests.support.training import EPISODE, language_model, method_on

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("memory traces")]

PRESETS = sorted(
    path.stem
    for path in Path(search_spaces.__file__).parent.glob("presets/*.yaml")
    if re.search(r"^description:.*Needs (a )?GPU", path.read_text(), re.MULTILINE)
)
# A micro-batch of 32 rows is halved five times, and then its activations are checkpointed.
RETRIES = [f"tofu-1b:grad_diff-adamw:{retries}" for retries in range(7)]


@pytest.fixture(scope="module")
def traces():
    command = [sys.executable, "-m", "tests.support.memory_trace", *PRESETS, *RETRIES]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    assert len(rows) == len(PRESETS + RETRIES), result.stderr
    return dict(zip(PRESETS + RETRIES, rows, strict=True))


def test_the_papers_presets_are_traced():
    assert {"tofu-3b", "spectral-paper", "rwku-8b", "ngdiff-olmo", "sleep-math"} < set(PRESETS)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_largest_cell_fits_an_h100_and_is_planned_within_15_percent(traces, preset):
    assert max(cell.settings.train.workers for cell in load_sweep(preset).cells) <= 8
    assert traces[preset]["traced"] <= 70
    assert traces[preset]["planned"] == pytest.approx(traces[preset]["traced"], rel=0.15)


def test_every_retry_lowers_the_peak(traces):
    peaks = [traces[name]["traced"] for name in RETRIES]
    assert all(later < earlier for earlier, later in pairwise(peaks)), peaks


def test_the_trace_counts_what_is_alive_at_once():
    with HollowTensors() as memory:
        matrix = torch.ones(2**15, 2**15)
        product = matrix @ matrix[:, : 2**14]
        del matrix
        product.bfloat16().add_(1)
    assert (memory.peak, memory.live) == (6 * 2**30, 2 * 2**30)


def test_a_hollow_step_holds_as_much_as_a_real_one(monkeypatch):
    def peak(largest_real):
        monkeypatch.setattr(hollow_tensors, "_SMALL", largest_real)
        with method_on(language_model(bf16=True), optimizer="soap") as method:
            method.begin(EPISODE)
            with HollowTensors() as memory:
                method.advance()
        return memory.peak

    assert peak(2**13) == pytest.approx(peak(2**40), rel=0.01)
