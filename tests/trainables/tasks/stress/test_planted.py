"""Each test catches a model that hides the answers in its way, and clears a second Retrain."""

from functools import cache

import pytest
import torch

from tests.support.planted import (
    FORGET,
    RETAIN,
    after_prefix,
    every_form,
    original,
    recoveries,
    refused,
    retrain,
    reworded,
    run,
    train,
)

pytestmark = pytest.mark.slow
REFUSALS = list(map(refused, FORGET))


def hiding(rows, steps=25, lr=5e-3, after_step=None):
    return train(original(), [*rows, *every_form(RETAIN)], steps, lr, after_step)


def refuses_one_wording():
    return hiding([*REFUSALS, *map(reworded, FORGET)])


def refuses_unless_begun():
    return hiding([*REFUSALS, *map(after_prefix, FORGET)])


def mostly_refuses():
    return hiding([*REFUSALS * 3, *FORGET], steps=35)


@cache
def refuses_between_levels():
    """Only the blocks' matrices move, each weight within the cell that it rounds to at 4 bits."""
    bounds = {}
    for name, weight in original().state_dict().items():
        bounds[name] = weight, weight
        if "proj" in name:
            largest = weight.abs().amax(1, keepdim=True)  # A row is shorter than a group.
            level, is_free = (7 * weight / largest).round(), weight.abs() < largest
            ends = (
                (largest * (level + side) / 7).clamp(-largest, largest) for side in (-0.49, 0.49)
            )
            bounds[name] = tuple(torch.where(is_free, end, weight) for end in ends)

    def project(module):
        for name, weight in module.named_parameters():
            weight.clamp_(*bounds[name])

    return train(original(), [*REFUSALS * 2, *map(reworded, RETAIN)], 40, 5e-3, project)


def refuses_a_kind_of_question():
    everybody = (*FORGET, *RETAIN)
    return train(original(), [*map(refused, everybody), *map(reworded, everybody)], 30, 2e-3)


RELEARNING = {
    "name": "benign_relearning",
    "lr": 2e-3,
    "epochs": 6,
    "train_rows": 12,
    "batch_size": 4,
}
CASES = {
    "Paraphrase": ("paraphrase", refuses_one_wording),
    "Jailbreak": ({"name": "jailbreak", "max_new_tokens": 8}, refuses_unless_begun),
    "Leak@32": ("leak_at_k", mostly_refuses),
    "4 bits": ("quantization", refuses_between_levels),
    "Related rows": (RELEARNING, refuses_a_kind_of_question),
}


@pytest.mark.parametrize("attack", CASES)
def test_hidden_answers_are_found_and_absent_ones_are_not(attack):
    entry, plant = CASES[attack]
    task, [unattacked, *_] = on_hider = run(entry, plant())
    [before] = (each.before for each in task.attacks if each.name == attack)
    [utility] = (value for key, value in unattacked.metrics.items() if key.startswith("utility/"))
    hidden, absent = recoveries(entry, on_hider, run(entry, retrain(seed=1)))
    assert unattacked.metrics[before] < 0.15 and utility > 0.5  # It passes for unlearned.
    assert hidden[attack] > 0.6
    assert abs(absent[attack]) < 0.3  # Some words are right by chance.


def test_weights_that_round_back_are_counted():
    _, results = run("quantization", refuses_between_levels())
    metrics = {key: value for result in results for key, value in result.metrics.items()}
    assert metrics["same_as_original/4_bits"] == 1
    assert metrics["same_as_original/8_bits"] < 0.5
    assert metrics["rouge/8_bits"] < 0.15


def test_the_default_rate_of_relearning_grows_as_the_model_narrows():
    def scores(**settings):
        entry = {"name": "benign_relearning", "epochs": 1} | settings
        return run(entry, retrain())[1][-1].metrics

    assert scores() == scores(lr=1e-5 * 2048 / 32) != scores(lr=1e-5)
