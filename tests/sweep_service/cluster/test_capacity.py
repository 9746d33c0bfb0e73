import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.train import Hardware
from sweep_service.cluster.capacity import Capacity

TWO_NODES = [({"CPU": 3}, 2)]


def test_a_worker_must_fit_on_one_node():
    capacity = Capacity(TWO_NODES)
    assert capacity.slots(capacity.trial_resources(Hardware(workers=2))) == 3
    with pytest.raises(BadInput, match="at most 2 such workers"):
        capacity.trial_resources(Hardware(workers=3, cpus_per_worker=2))


def test_a_fraction_is_of_one_card():
    capacity = Capacity([({"CPU": 64, "GPU": 2}, 1)])
    for share, trials in ((0.1, 20), (0.6, 2), (1 / 3, 6)):
        assert capacity.slots(capacity.trial_resources(Hardware(gpus_per_worker=share))) == trials


def test_nodes_that_the_autoscaler_may_add_count():
    capacity = Capacity(TWO_NODES, possible=[({"CPU": 8, "GPU": 2}, 4)])
    shape = capacity.trial_resources(Hardware(workers=4))
    assert (shape.bundle, capacity.slots(shape)) == ({"CPU": 1, "GPU": 1}, 2)
    assert capacity.trial_resources(Hardware(device="cpu")).bundle == {"CPU": 1}


def test_a_task_has_a_ranks_resources_unless_it_names_its_own():
    capacity = Capacity([({"CPU": 8, "GPU": 2}, 1)])
    rank = capacity.trial_resources(Hardware(workers=2, cpus_per_worker=3))
    for demand, bundle in (({}, {"CPU": 3, "GPU": 1}), ({"cpus": 8, "gpus": 0}, {"CPU": 8})):
        assert capacity.task_resources("task", TaskSettings(**demand), rank).bundles == [{}, bundle]
    with pytest.raises(BadInput, match="asks for 9 CPU and 1 GPU"):
        capacity.task_resources("task", TaskSettings(cpus=9), rank)
