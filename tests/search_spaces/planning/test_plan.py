from functools import partial

import pytest
from peft import LoraConfig, get_peft_model

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.plan import plan_sweep
from trainables.modeling.loading.tiny import tiny_model


def test_trials_count_the_search_and_the_other_seeds():
    grid = ["search.sampler=grid", "search.confirm_top=2"]
    assert plan_sweep(load_sweep("tofu-1b", grid))["trials"] == 15 * (8 + 2 * 2)
    assert plan_sweep(load_sweep("tofu-1b"))["trials"] == 15 * (8 + 3 + 2)


def test_estimates_need_the_configuration():
    plan = plan_sweep(load_sweep("tofu-1b", ["model.original=nobody/nothing"]))
    assert (plan["memory_bytes"], plan["disk_bytes"], plan["gpu_hours"]) == (None, None, None)


@pytest.fixture
def plan(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    one_cell = ["cells.method=npo", "cells.optimizer=adamw", f"model.original={tmp_path}"]
    return lambda *words, at_once=1: plan_sweep(load_sweep("tofu-1b", [*one_cell, *words]), at_once)


def test_disk_holds_the_finalists_and_two_checkpoints_of_each_running_trial(plan):
    weights, plan = 4 * tiny_model().num_parameters(), partial(plan, "train.precision=fp32")
    # Two finalists on three seeds; a checkpoint has the weights and AdamW's two moments.
    fixed = plan("search.confirm_top=2", "search.race=false", "search.max_paused=0", at_once=5)
    assert fixed["disk_bytes"] == (2 * 3 + 5 * 2 * 3) * weights
    # One winner, two rivals in the race, and two paused trials.
    assert plan(at_once=5)["disk_bytes"] == (3 * 3 + 2 * 3 + 5 * 2 * 3) * weights


def test_under_bf16_only_kept_weights_take_half_the_disk(plan):
    count = tiny_model().num_parameters()
    assert plan(at_once=5)["disk_bytes"] == (3 * 3 * 2 + (2 * 3 + 5 * 2 * 3) * 4) * count
    assert plan("train.device=cpu")["disk_bytes"] == plan("train.precision=fp32")["disk_bytes"]


def test_disk_holds_snapshots(plan):
    def disk(every):
        method = f"cells.method=[{{name: ngdiff, max_steps: 30, save_steps: {every}}}]"
        return plan(method, "search.lr=1e-5")["disk_bytes"]

    # After steps 10 and 20, of three seeds and of the trial that is running.
    assert disk(10) - disk("null") == 2 * 4 * 2 * tiny_model().num_parameters()


def test_an_adapter_is_counted_as_peft_builds_it(plan):
    adapted = get_peft_model(tiny_model(), LoraConfig(r=4, target_modules=["q_proj", "up_proj"]))
    trained = 4 * adapted.get_nb_trainable_parameters()[0]
    assert plan("train.lora={rank: 4, targets: [q_proj, up_proj]}")["disk_bytes"] == 21 * trained


def test_a_second_rank_takes_half_of_the_moments(plan):
    one, two = (plan("train.micro_batch_size=1", f"train.workers={n}") for n in (1, 2))
    assert one["memory_bytes"] - two["memory_bytes"] == pytest.approx(
        4 * tiny_model().num_parameters(), abs=1
    )
