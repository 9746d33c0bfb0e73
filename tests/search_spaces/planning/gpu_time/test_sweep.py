"""A sweep's hours: how the parts add up, and what is left uncounted."""

import pytest

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.gpu_time.decoder import Decoder
from search_spaces.planning.gpu_time.sweep import gpu_time
from search_spaces.planning.gpu_time.trial import scoring_work, step_work

ONE_CELL = ("cells.method=grad_diff", "cells.optimizer=adamw")
RATE, BANDWIDTH = 0.35 * 989e12, 0.6 * 3.35e12


def time_of(*words):
    return gpu_time(load_sweep("tofu-1b", [*ONE_CELL, *words]))


def test_the_1b_table_takes_at_most_five_hours():
    time = gpu_time(load_sweep("tofu-1b"))
    assert time.hours <= 5
    # No less than reading 47 models' documents, at two FLOPs for each weight in the blocks.
    tokens = 47 * 2 * 100 * (4096 + 8192 + 16384 + 32768)
    assert time.hours_by_part["long_context"] > 2 * 0.97e9 * tokens / RATE / 3600


def test_decoding_one_row_takes_as_long_as_reading_the_weights_and_its_cache():
    work = Decoder.of("meta-llama/Llama-3.2-1B-Instruct", "bf16").decode(1, 32_000, 768, 10**6)
    cache = 32_768 * 16 * 2 * 8 * 64  # Positions, layers, keys and values, heads, features.
    assert work.seconds == pytest.approx(768 * 2 * (1.236e9 + cache) / BANDWIDTH, rel=0.002)


def test_one_rate_adds_up_from_its_steps_and_scorings():
    words = [*ONE_CELL, "search.lr=1e-5", "downstream=[]", "train.batch_size=40"]
    sweep = load_sweep("tofu-1b", words)
    step, scoring = (work(sweep.cells[0]).seconds for work in (step_work, scoring_work))
    # Three seeds of 100 steps, each scored once, as are Original and Retrain.
    assert gpu_time(sweep).hours * 3600 == pytest.approx(300 * step + 5 * scoring)


@pytest.mark.parametrize(("restart", "steps"), [(False, 100), (True, 50 + 100)])
def test_each_request_adds_a_scoring_and_a_restart_repeats_the_earlier_ones(restart, steps):
    words = [*ONE_CELL, "search.lr=1e-5", "downstream=[]", "train.batch_size=40"]
    sweep = load_sweep("tofu-1b", [*words, "benchmark.requests=2", f"benchmark.restart={restart}"])
    step, scoring = (work(sweep.cells[0]).seconds for work in (step_work, scoring_work))
    assert gpu_time(sweep).hours * 3600 == pytest.approx(3 * steps * step + (3 * 2 + 2) * scoring)


def test_cells_share_the_tasks_on_original_and_retrain():
    one, two = time_of(), time_of("cells.optimizer=[adamw,muon]")
    first_seed = time_of("downstream={long_context: {seeds: 1}}")
    hours = [time.hours_by_part["long_context"] for time in (one, two, first_seed)]
    assert hours == pytest.approx([hours[0] * models / 5 for models in (5, 8, 3)])


def test_references_that_are_built_add_their_fine_tuning():
    base = (
        "model.base=meta-llama/Llama-3.2-1B-Instruct",
        "model.original=null",
        "model.retrain=null",
    )
    added = time_of(*base).parts["references"].flops - time_of().parts["references"].flops
    # Five epochs of 4,000 and of 3,600 rows of about 55 positions, at six FLOPs a weight.
    assert added == pytest.approx(5 * 7600 * 55 * 6 * 1.236e9, rel=0.1)


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("model.original=nobody/nothing", "no config.json"),
        ("cells.method=ngdiff", "the steps of ngdiff"),
        ("cells.optimizer=torch.optim:SGD", "the work of torch.optim:SGD"),
        ("benchmark.data=generated", "generated rows"),
        ("downstream={lm_eval: {tasks: piqa}}", "lm_eval: "),
        ("downstream={long_context: {benchmarks: qasper}}", "qasper's documents"),
        ("train={offload: true, zero_stage: 2}", "offload"),
    ],
)
def test_there_is_no_total_where_a_part_is_not_counted(word, reason):
    time = time_of(word)
    assert time.hours is None and set(time.cells.values()) == {None}
    assert any(reason in text for text in time.not_counted)
