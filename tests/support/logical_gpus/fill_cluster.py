"""`fill_cluster.py ADDRESS` prints the nodes' drivers, and the GPUs of all the ranks that fit."""

import json
import os
import sys
from contextlib import ExitStack, closing

import ray

from search_spaces.schema.train import Hardware
from sweep_service.cluster.capacity import Capacity
from sweep_service.cluster.connection import ray_session
from sweep_service.cluster.workers import check_nodes, reserve
from trainables.tune.rank import Rank
from trainables.tune.worker_group import TrialResources, WorkerGroup


class IdleRank(Rank):
    def join(self, address):
        """It imports no torch."""

    def gpu(self):
        return os.environ["CUDA_VISIBLE_DEVICES"]


class IdleGroup(WorkerGroup):
    rank_class = IdleRank

    def gpus(self):
        return sorted(ray.get([rank.gpu.remote() for rank in self._ranks]))


def fill(**train):
    capacity, trials = Capacity.of_cluster(None), []
    resources = capacity.trial_resources(Hardware(**train))
    with ExitStack() as stack:
        for _ in range(capacity.slots(resources)):
            group = stack.enter_context(reserve(resources))
            trials.append(stack.enter_context(closing(IdleGroup(resources, group))).gpus())
    return sorted(trials)


if __name__ == "__main__":
    with ray_session(sys.argv[1]):
        nodes = check_nodes(TrialResources(workers=1, cpus=1, gpus=1), [])
        drivers = [(node.passed, node.detail) for node in nodes if node.check == "driver"]
        given = {"0.4": fill(gpus_per_worker=0.4), "two workers": fill(workers=2)}
        print(json.dumps(given | {"drivers": drivers}))
