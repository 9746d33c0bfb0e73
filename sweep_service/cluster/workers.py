"""Borrowing one trial's workers, and checking their nodes, for `sweep doctor --gpu`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search_spaces.errors import BadInput
from trainables.store.records import ModelSource
from trainables.tune.worker_group import TrialResources

# Long enough for an autoscaler to start a node.
WAIT_MINUTES = 10


@dataclass(frozen=True)
class NodeFinding:
    node: str
    check: str
    passed: bool
    detail: str


@contextmanager
def reserve(resources: TrialResources) -> Iterator[PlacementGroup]:
    """Hold what one trial takes, packed as Ray Tune packs it."""
    group = ray.util.placement_group([resources.bundle] * resources.workers, "PACK")
    try:
        if not group.wait(60 * WAIT_MINUTES):
            raise BadInput(
                f"the cluster had no room for one trial within {WAIT_MINUTES} minutes; "
                "`ray status` shows what holds it"
            )
        yield group
    finally:
        ray.util.remove_placement_group(group)


def check_nodes(resources: TrialResources, models: Sequence[ModelSource]) -> list[NodeFinding]:
    """The driver, token and disk of every node that could hold one of these ranks."""
    answers, check = [], ray.remote(num_cpus=0, max_retries=0)(_check_node)
    for node in ray.nodes():
        has = node["Resources"] if node["Alive"] else {}
        if all(has.get(name, 0) >= amount for name, amount in resources.bundle.items()):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            task = check.options(scheduling_strategy=there)
            answers.append(task.remote(node["NodeManagerAddress"], resources.gpus > 0, models))
    return [finding for answer in ray.get(answers, timeout=60 * WAIT_MINUTES) for finding in answer]


def _check_node(node: str, on_gpu: bool, models: Sequence[ModelSource]) -> list[NodeFinding]:
    from trainables.runtime import node_checks  # Imports torch.

    checks = {"driver": node_checks.check_driver} if on_gpu else {}
    checks["token"] = lambda: node_checks.check_token(models)
    checks["disk"] = lambda: node_checks.check_disk(models)
    findings = []
    for name, check in checks.items():
        try:
            findings.append(NodeFinding(node, name, True, check()))
        except BadInput as error:
            findings.append(NodeFinding(node, name, False, str(error)))
    return findings
