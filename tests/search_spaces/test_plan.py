from search_spaces.loading import load_sweep
from search_spaces.plan import plan_of
from trainables.modeling.tiny import tiny_model


def test_trials_count_the_search_and_the_other_seeds():
    assert plan_of(load_sweep("tofu-1b"))["trials"] == 15 * (8 + 2 * 2)


def test_estimates_need_the_weights(tmp_path):
    plan = plan_of(load_sweep("tofu-1b", ["model.original=nobody/nothing"]))
    assert (plan["memory_bytes"], plan["disk_bytes"]) == (None, None)

    module = tiny_model()
    module.save_pretrained(tmp_path)
    one_cell = ["cells.method=npo", "cells.optimizer=adamw", f"model.original={tmp_path}"]
    plan = plan_of(load_sweep("tofu-1b", one_cell))
    assert plan["memory_bytes"] == 4 * 4 * module.num_parameters()  # weight, gradient, two moments
    assert plan["disk_bytes"] == 4 * 6 * module.num_parameters()  # two finalists, three seeds
