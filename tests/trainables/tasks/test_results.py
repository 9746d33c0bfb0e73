"""A task's results are checked as they come, so that none is lost or misread."""

import json
import random

import numpy as np
import pytest
import torch

from search_spaces.errors import BadInput
from trainables.interfaces import all_finite
from trainables.task import Attack, TargetModel, Task, TaskResult
from trainables.tasks.results import task_results

ONE = {"score": 1}


def results_of(run, units=1, done=0, epoch=None, attacks=()):
    task = type("Scripted", (Task,), {"run": lambda self, target: run(), "units": units})(None)
    task.attacks = attacks
    return task_results(task, TargetModel(None, None, seed=7), done, epoch)


def test_a_task_that_knows_nothing_of_resuming_repeats_no_result():
    def run():
        for _ in range(3):
            yield TaskResult({"a": random.random(), "b": np.random.rand(), "c": torch.rand(())})

    whole = list(results_of(run, 3))
    assert whole[0].metrics["a"] == random.Random(7).random()
    assert list(results_of(run, 3, done=2)) == whole[2:]


@pytest.mark.parametrize("nan", [np.float32("nan"), torch.tensor(torch.nan)])
def test_a_librarys_nan_is_seen(nan):
    (result,) = results_of(lambda: [TaskResult({"score": nan}, [{"score": nan}])])
    assert not all_finite(result.metrics) and not all_finite(result.examples)


def test_arrays_and_tensors_can_be_stored():
    row = {"row": np.int64(3), "right": np.True_, "state": torch.ones(2, requires_grad=True)}
    (result,) = results_of(lambda: [TaskResult(ONE, [row], np.int64(4))])
    stored = json.dumps([result.examples, result.epoch])
    assert stored == '[[{"row": 3, "right": true, "state": [1.0, 1.0]}], 4]'


def test_a_surplus_is_refused_before_the_last_result_completes_the_trial():
    with pytest.raises(BadInput, match="more results than its `units`, 1"):
        next(results_of(lambda: [TaskResult(ONE)] * 2))


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (TaskResult(ONE), "returned TaskResult; it must `yield`"),
        (None, "returned NoneType"),
        (ONE, "returned dict"),
        ([ONE], "yielded dict"),
        ([], "yielded nothing"),
        ([TaskResult(ONE, ["text"])], "list of dicts"),
        ([TaskResult(ONE, [{"row": object()}])], "JSON-like"),
        ([TaskResult(ONE, epoch=0.5)], "whole number, not 0.5"),
        ([TaskResult({"score": "high"})], "one number"),
        ([TaskResult({"score": torch.ones(2)})], "one number"),
        ([TaskResult(ONE, epoch=1)] * 2, "epoch=1 follows one with epoch=1"),
        ([TaskResult(ONE, epoch=0), TaskResult(ONE)], "epoch=None follows"),
    ],
)
def test_mistakes_are_named(returned, message):
    with pytest.raises(BadInput, match=message):
        list(results_of(lambda: returned, units=2))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "must hold such numbers"),
        ([{"row": 0, "hit": "yes"}], "must hold such numbers"),
        ([{"hit": 1}], "a `row` of its own"),
        ([{"row": 0, "hit": 1}] * 2, "a `row` of its own"),
        ([{"row": 0, "hit": 1}, {"row": 1, "hit": 0}], "mean is 0.5, but score is 1"),
    ],
)
def test_an_attacks_metric_must_be_the_mean_of_its_rows(rows, message):
    attacks = (Attack(name="Asking", metric="score", values="hit"),)
    with pytest.raises(BadInput, match=message):
        list(results_of(lambda: [TaskResult(ONE, rows)], attacks=attacks))
    right = TaskResult(ONE, [{"row": 0, "hit": True}, {"row": 1, "hit": None}, {"row": 2}])
    assert list(results_of(lambda: [right], attacks=attacks)) == [right]
