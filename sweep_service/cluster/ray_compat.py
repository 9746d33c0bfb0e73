"""Every use of Ray's internals in `sweep_service`. Its test fails when Ray changes one of them.

Ray is imported inside the functions, since `LOOPBACK_ONLY` must be set before that.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

Bundles = list[dict[str, float]]

LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, this environment variable binds every port to 127.0.0.1, on any system."""
KEEP_IDLE_WORKERS = {"_system_config": {"num_workers_soft_limit": os.cpu_count()}}
"""Options of `ray.init` that keep a task's idle process, so the next need not import torch."""
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
"""Ray would start a process for each core, which no actor of Tune's could use."""
JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
STARTUP_TIMEOUT_TEXT = "timed out during startup"
"""Ray raises a bare `Exception` when it starts too slowly, which only this text tells apart."""


@contextmanager
def without_api_server() -> Iterator[None]:
    """Keep `ray.init` from starting its API server.

    Without a dashboard, that process only gathers usage statistics. Even with those off, it asks
    cloud metadata addresses who hosts the machine, and no setting stops that.
    """
    from ray._private.node import Node

    start = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = start


@contextmanager
def without_monitors() -> Iterator[None]:
    """Keep `ray.init` from starting the autoscaler, and the process that forwards workers' logs.

    One machine needs neither, and each takes about a second to import Ray.
    """
    from unittest.mock import patch

    from ray._private.node import Node

    with patch.object(Node, "start_monitor"), patch.object(Node, "start_log_monitor"):
        yield


def drop_job_runtime_env() -> None:
    """Inside a job, before `ray.init`: keep its working directory from being sent to workers."""
    config = json.loads(os.environ[JOB_CONFIG_VARIABLE])
    os.environ[JOB_CONFIG_VARIABLE] = json.dumps(config | {"runtime_env": {}})


def live_trials(tune_controller: Any) -> set[Any]:
    return tune_controller.get_live_trials()


def kill_trial_actor(trial: Any) -> None:
    """Kill the actor of a Tune trial, and with it the ranks that it owns."""
    import ray

    ray.kill(trial.temporary_state.ray_actor)


def free_idle_actors(tune_controller: Any) -> None:
    """Stop the actors that Tune keeps for reuse, which frees their placement groups."""
    tune_controller._tune_controller._cleanup_cached_actors(force_all=True)


def placement_group_bundles() -> tuple[list[Bundles], list[Bundles]]:
    """The bundles of the cluster's groups that are placed, and of those that wait for room."""
    import ray

    by_state = defaultdict(list)
    for group in ray.util.placement_group_table().values():
        by_state[group["state"]].append(list(filter(None, group["bundles"].values())))
    return by_state["CREATED"], by_state["PENDING"]


class KeyValueBoard:
    """A `sharing.Board` in the cluster's key-value store, which needs no process of its own."""

    _PLACE: ClassVar = {"namespace": b"sweep-service-claims"}

    def read(self) -> dict[str, str]:
        from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_list

        keys = _internal_kv_list(b"", **self._PLACE)
        texts = {key: _internal_kv_get(key, **self._PLACE) for key in keys}
        return {key.decode(): text.decode() for key, text in texts.items() if text}

    def write(self, name: str, text: str) -> None:
        from ray.experimental.internal_kv import _internal_kv_put

        _internal_kv_put(name, text, overwrite=True, **self._PLACE)

    def remove(self, name: str) -> None:
        from ray.experimental.internal_kv import _internal_kv_del

        _internal_kv_del(name, **self._PLACE)


def remove_placement_groups(memory_tags: set[int]) -> None:
    """Remove each placement group whose first bundle asks for one of these amounts of memory."""
    import ray
    from ray.util.placement_group import PlacementGroup

    for key, group in ray.util.placement_group_table().items():
        if group["state"] != "REMOVED" and group["bundles"][0].get("memory") in memory_tags:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(key)))
