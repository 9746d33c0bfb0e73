"""Asking every node that could run a rank what it has and what it can see."""

from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search_spaces.errors import BadInput
from sweep_service.cluster.machine import Machine, package_versions, version_changes
from trainables.store.files import Files, open_files
from trainables.store.secrets import redacted

_ANSWER_SECONDS = 180


@dataclass(frozen=True)
class Node:
    machine: Machine
    versions: dict[str, str]
    sees_folder: bool = True
    missing: tuple[str, ...] = ()
    """Local models and data that are not there."""


def survey(files: Files, paths: set[str]) -> list[Node]:
    nodes = {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")}
    look, found = ray.remote(num_cpus=0, max_retries=0)(_look), []
    with files.marker() as marker:
        asked = {
            key: look.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(key, soft=False)
            ).remote(*marker, paths)
            for key in nodes
        }
        ray.wait(list(asked.values()), num_returns=len(asked), timeout=_ANSWER_SECONDS)
    for key, answer in asked.items():
        name, cpus = nodes[key]["NodeManagerAddress"], int(nodes[key]["Resources"]["CPU"])
        try:
            node = ray.get(answer, timeout=0)
        except ray.exceptions.RayTaskError as error:
            cause = redacted(str(error).strip().splitlines()[-1])
            raise BadInput(
                f"the node {name} cannot run this package ({cause}); install it on every node"
            ) from None
        except RayError:
            continue  # It has just died, and Ray takes some seconds to notice.
        found.append(replace(node, machine=replace(node.machine, name=name, cpus=cpus)))
    return found


def check_visible(nodes: list[Node], files: Files) -> None:
    for node in nodes:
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


def version_warnings(nodes: list[Node]) -> list[str]:
    own = package_versions()
    changes = {node.machine.name: version_changes(own, node.versions) for node in nodes}
    return [f"the node {name} differs: {', '.join(some)}" for name, some in changes.items() if some]


def _look(root: str, marker: str, paths: set[str]) -> Node:
    try:
        sees_folder = open_files(root).exists(marker)
    except OSError:
        sees_folder = False
    missing = tuple(sorted(path for path in paths if not Path(path).exists()))
    return Node(Machine.here(), package_versions(), sees_folder, missing)
