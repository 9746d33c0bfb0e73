"""These fail when Ray changes what `ray_compat.py` relies on."""

import inspect

import ray.train
from ray.train.torch import TorchTrainer

from trainables.tune.ray_compat import DataParallelTrainer, worker_errors


def test_the_trainer_is_the_base_of_rays_own_and_takes_its_configuration():
    assert issubclass(TorchTrainer, DataParallelTrainer)
    inspect.signature(DataParallelTrainer).bind(print, scaling_config=None, run_config=None)


def test_the_workers_errors_are_found():
    raised = KeyError("in a worker")
    assert worker_errors(ray.train.WorkerGroupError("failed", {1: raised})) == [raised]
    assert worker_errors(RuntimeError("in the controller")) == []
