import pytest
from peft import LoraConfig, get_peft_model

from search_spaces.loading import load_sweep
from search_spaces.plan import plan_of
from trainables.modeling.tiny import tiny_model


def test_trials_count_the_search_and_the_other_seeds():
    assert plan_of(load_sweep("tofu-1b"))["trials"] == 15 * (8 + 2 * 2)


def test_estimates_need_the_weights():
    plan = plan_of(load_sweep("tofu-1b", ["model.original=nobody/nothing"]))
    assert (plan["memory_bytes"], plan["disk_bytes"]) == (None, None)


@pytest.fixture
def plan(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    one_cell = ["cells.method=npo", "cells.optimizer=adamw", f"model.original={tmp_path}"]
    return lambda *words, at_once=1: plan_of(load_sweep("tofu-1b", [*one_cell, *words]), at_once)


def test_disk_holds_the_finalists_and_two_checkpoints_of_each_running_trial(plan):
    weights = 4 * tiny_model().num_parameters()
    # Two finalists on three seeds; a checkpoint has the weights and AdamW's two moments.
    assert plan(at_once=5)["disk_bytes"] == (2 * 3 + 5 * 2 * 3) * weights


def test_an_adapter_is_counted_as_peft_builds_it(plan):
    adapted = get_peft_model(tiny_model(), LoraConfig(r=4, target_modules=["q_proj", "up_proj"]))
    trained = 4 * adapted.get_nb_trainable_parameters()[0]
    assert plan("train.lora={rank: 4, targets: [q_proj, up_proj]}")["disk_bytes"] == 12 * trained


def test_a_second_rank_takes_half_of_the_moments(plan):
    one, two = (plan("train.micro_batch_size=1", f"train.workers={n}") for n in (1, 2))
    assert one["memory_bytes"] - two["memory_bytes"] == pytest.approx(
        4 * tiny_model().num_parameters(), abs=1
    )
