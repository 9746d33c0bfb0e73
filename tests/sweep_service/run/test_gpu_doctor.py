"""`sweep doctor --gpu` without Ray. tests/end_to_end/test_cluster.py runs it on a cluster."""

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.cluster.capacity import Capacity
from sweep_service.cluster.workers import NodeFinding
from sweep_service.run import gpu_doctor
from sweep_service.run.request import SweepRequest
from tests.support.sweeps import small_sweep
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.engines.base import Engine
from trainables.modeling.model_cache import ModelCache
from trainables.runtime.failures import error_outcome
from trainables.runtime.preflight import Preflight
from trainables.runtime.probe import ProbeResult, probe_cell
from trainables.store.folder import RunFolder


def test_without_a_gpu_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(Capacity, "of_cluster", lambda _: Capacity([({"CPU": 8}, 1)]))
    sweep = small_sweep()
    with pytest.raises(BadInput, match="there is no GPU"):
        next(gpu_doctor.check_gpu(SweepRequest(sweep, RunFolder(str(tmp_path))), sweep.cells))


def test_the_largest_cell_is_one_that_may_take_a_gpu():
    sizes = "cells={train.batch_size: [100, 400, 200]}"
    on_cpu = "per_cell=[{when: {train.batch_size: 400}, set: {train.device: cpu}}]"
    for words, size in (([sizes], 400), ([sizes, on_cpu], 200)):
        cells = load_sweep("tofu-1b", ["per_cell=[]", *words]).cells
        assert gpu_doctor.largest_cell(cells).settings.train.batch_size == size


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 100], ids=["a long epoch", "epochs of one step"])
def test_it_takes_two_steps_and_scores_once(batch, monkeypatch):
    calls, step, score = [], Engine.step, Tofu.score
    monkeypatch.setattr(Engine, "step", lambda *given: calls.append("step") or step(*given))
    monkeypatch.setattr(Tofu, "score", lambda *given: calls.append("score") or score(*given))
    (cell,) = small_sweep(f"train.batch_size={batch}", "train.epochs=5").cells
    result = probe_cell(Preflight(False).examine(cell), ModelCache(torch.device("cpu")))
    assert calls == ["step", "step", "score"]
    assert result.device == "CPU" and result.step_seconds and result.peak_bytes


@pytest.mark.parametrize(("share", "verdict"), [(1, "ok"), (0.25, "failed")])
def test_the_peak_must_fit_a_ranks_share_of_the_card(share, verdict):
    (cell,) = small_sweep(f"train.gpus_per_worker={share}").cells
    step, memory = gpu_doctor.describe_result(cell, ProbeResult("H100", 0.5, 9, 3e10, 8e10))
    assert "on H100: a step took 0.5 s, and a scoring 9 s" in step["detail"]
    assert memory["verdict"] == verdict and "30.00 GB" in memory["detail"]


def test_an_error_that_may_quote_private_rows_is_withheld(tmp_path):
    (public,), (private,) = small_sweep().cells, small_sweep(f"benchmark.data={tmp_path}").cells
    outcome = error_outcome(KeyError("a secret"))
    assert "a secret" in gpu_doctor.describe_failure(public, outcome, quote_rows=False)
    assert "a secret" in gpu_doctor.describe_failure(private, outcome, quote_rows=True)
    assert "a secret" not in gpu_doctor.describe_failure(private, outcome, quote_rows=False)
    memory = error_outcome(torch.OutOfMemoryError("CUDA out of memory"))
    assert "train.micro_batch_size" in gpu_doctor.describe_failure(private, memory, False)


def test_nodes_that_say_the_same_share_a_line():
    nodes = [NodeFinding(name, "token", name != "b", str(name != "b")) for name in "abc"]
    lines = [(line["verdict"], line["detail"]) for line in gpu_doctor.merge_findings(nodes)]
    assert lines == [("ok", "on a, c: True"), ("failed", "on b: False")]
