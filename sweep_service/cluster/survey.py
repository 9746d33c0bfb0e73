"""Asking every node that could run a rank what it has and what it can see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search_spaces.errors import BadInput
from sweep_service.cluster.machine import Machine, package_versions, version_changes
from trainables.store.files.base import Files
from trainables.store.files.factory import open_files
from trainables.store.redaction.secrets import redact

_ANSWER_SECONDS = 180


@dataclass(frozen=True)
class NodeReport:
    machine: Machine
    versions: dict[str, str]
    sees_folder: bool = True
    missing: tuple[str, ...] = ()
    """Local models and data that are not there."""


def survey_cluster(files: Files, paths: set[str]) -> tuple[list[Machine], list[str]]:
    """The machines that can run a rank, and warnings about them.

    Refuses a cluster in which one of them cannot see the run folder, or one of `paths`.
    """
    machines, warnings = [], []
    for node in _ask_nodes(files, paths):
        _check_visible(node, files)
        machines.append(node.machine)
        if changes := version_changes(package_versions(), node.versions):
            warnings.append(f"the node {node.machine.name} differs: {', '.join(changes)}")
    if not machines:
        warnings.append("no worker is up yet to show that it sees the run folder")
    return machines, list(dict.fromkeys(warnings))


def _ask_nodes(files: Files, paths: set[str]) -> Iterator[NodeReport]:
    nodes = {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")}
    inspect = ray.remote(num_cpus=0, max_retries=0)(_inspect_node)
    with files.marker() as marker:
        answers = {
            key: inspect.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(key, soft=False)
            ).remote(*marker, paths)
            for key in nodes
        }
        ray.wait(list(answers.values()), num_returns=len(answers), timeout=_ANSWER_SECONDS)
    for key, answer in answers.items():
        name, cpus = nodes[key]["NodeManagerAddress"], int(nodes[key]["Resources"]["CPU"])
        try:
            node = ray.get(answer, timeout=0)
        except ray.exceptions.RayTaskError as error:
            cause = redact(str(error).strip().splitlines()[-1])
            raise BadInput(
                f"the node {name} cannot run this package ({cause}); install it on every node"
            ) from None
        except RayError:
            continue  # It has just died, and Ray takes some seconds to notice.
        yield replace(node, machine=replace(node.machine, name=name, cpus=cpus))


def _check_visible(node: NodeReport, files: Files) -> None:
    if not node.sees_folder:
        raise BadInput(
            f"the node {node.machine.name} cannot see {files.url}; give --out a path that "
            "every node mounts, or an s3:// folder whose keys every node has"
        )
    if node.missing:
        raise BadInput(
            f"the node {node.machine.name} cannot see {node.missing[0]}; "
            "put it on a path that every node mounts, or on the hub"
        )


def _inspect_node(root: str, marker: str, paths: set[str]) -> NodeReport:
    try:
        sees_folder = open_files(root).exists(marker)
    except OSError:
        sees_folder = False
    missing = tuple(sorted(path for path in paths if not Path(path).exists()))
    return NodeReport(Machine.here(), package_versions(), sees_folder, missing)
