"""Each of Ray's internals that the service relies on, checked without starting Ray."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import ray
from ray._private import node, services, worker
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
from ray.job_config import JobConfig
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

from sweep_service.cluster import ray_compat


@pytest.mark.slow
def test_an_embedded_ray_takes_the_loopback_address_and_gathers_no_statistics():
    program = """
from sweep_service.cluster.connection import configure_ray
configure_ray(None)
from ray._common.usage.usage_lib import usage_stats_enabled
from ray._private import ray_constants
print(ray_constants.ENABLE_RAY_CLUSTER, usage_stats_enabled())
"""
    others = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, env=others)
    assert child.stdout.split() == [b"False", b"False"], child.stderr
    # Read and not called, since a Ray that had changed would look for a route to the internet.
    source = inspect.getsource(services.get_node_ip_address)
    assert re.search(r"if not \w+\.ENABLE_RAY_CLUSTER:(\s+#.*)*\s+return get_localhost_ip", source)


def test_the_api_server_is_started_in_one_place_which_is_switched_off_and_restored():
    source, start = inspect.getsource(node), node.Node.start_api_server
    assert source.count("services.start_api_server(") == 1
    assert "services.start_api_server(" in inspect.getsource(start)
    with pytest.raises(KeyError), ray_compat.without_api_server():
        assert node.Node.start_api_server(None, include_dashboard=False) is None
        raise KeyError
    assert node.Node.start_api_server is start


def test_ray_still_words_a_slow_start_so():
    assert ray_compat.STARTUP_TIMEOUT_TEXT in inspect.getsource(node.Node.__init__)


def test_ray_knows_the_option_that_keeps_idle_workers():
    [(option, settings)] = ray_compat.KEEP_IDLE_WORKERS.items()
    assert f'"{option}"' in inspect.getsource(worker.init)
    compiled = Path(ray._raylet.__file__).read_bytes()
    assert all(name.encode() in compiled for name in settings)


def test_a_jobs_runtime_environment_is_dropped_where_ray_reads_it(monkeypatch):
    config = {"runtime_env": {"working_dir": "gcs://job.zip"}, "metadata": {"job_name": "x"}}
    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, json.dumps(config))
    ray_compat.drop_job_runtime_env()
    kept = JobConfig.from_json(json.loads(os.environ[RAY_JOB_CONFIG_JSON_ENV_VAR]))
    assert (kept.runtime_env, kept.metadata) == ({}, config["metadata"])
    assert "RAY_JOB_CONFIG_JSON_ENV_VAR" in inspect.getsource(worker.init)


def test_a_scheduler_can_list_the_live_trials():
    controller = TuneController.__new__(TuneController)
    controller._live_trials = {"trial"}
    assert ray_compat.live_trials(controller) == {"trial"}


def test_the_actor_of_a_tune_trial_is_killed(monkeypatch):
    killed, actor = [], SimpleNamespace()
    monkeypatch.setattr(ray, "kill", killed.append)
    trial = Trial("stub", stub=True)
    trial.set_ray_actor(None)
    assert trial.temporary_state.ray_actor is None
    actor.get_auto_filled_metrics = SimpleNamespace(remote=lambda **_: None)
    trial.set_ray_actor(actor)
    ray_compat.kill_trial_actor(trial)
    assert killed == [actor]


def test_a_scheduler_can_free_the_actors_that_wait_for_reuse():
    from ray.tune.execution.tune_controller import TrialRunnerWrapper
    from ray.tune.utils.object_cache import _ObjectCache

    controller, removed = TuneController.__new__(TuneController), []
    controller._search_alg = SimpleNamespace(is_finished=lambda: False)
    controller._actor_cache = _ObjectCache(may_keep_one=True)
    controller._remove_actor = lambda tracked_actor: removed.append(tracked_actor)
    controller._actor_cache.cache_object("resources", actor := Mock())
    controller._cleanup_cached_actors()
    assert removed == []  # Left alone, Tune keeps it for ever.
    ray_compat.free_idle_actors(TrialRunnerWrapper(controller, None))
    assert removed == [actor]
    source = inspect.getsource(TuneController._maybe_add_actors)
    assert source.index("choose_trial_to_run(") < source.index("_schedule_trial_actor(")


def test_placement_groups_are_told_apart_by_state(monkeypatch):
    from ray._private.state import GlobalState
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Group

    table = {}
    for cpus, state in enumerate((Group.CREATED, Group.PENDING, Group.REMOVED), 1):
        group = Group(state=state)
        group.bundles.add().unit_resources["CPU"] = cpus
        table[cpus] = GlobalState()._gen_placement_group_info(group)
    monkeypatch.setattr(ray.util, "placement_group_table", lambda: table)
    assert ray_compat.placement_group_bundles() == ([[{"CPU": 1}]], [[{"CPU": 2}]])


def test_only_live_placement_groups_with_a_tag_are_removed(monkeypatch):
    from ray._private.state import GlobalState
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Group

    table, removed = {}, []
    for state, memory in ((Group.CREATED, 7), (Group.REMOVED, 7), (Group.CREATED, 8)):
        key = ray.PlacementGroupID.of(ray.JobID.from_int(1))
        group = Group(placement_group_id=key.binary(), state=state)
        group.bundles.add().unit_resources["memory"] = memory
        table[key.hex()] = GlobalState()._gen_placement_group_info(group)
    monkeypatch.setattr(ray.util, "placement_group_table", lambda: table)
    monkeypatch.setattr(ray.util, "remove_placement_group", removed.append)
    ray_compat.remove_placement_groups({7})
    assert [group.id.hex() for group in removed] == list(table)[:1]


@pytest.mark.parametrize("name", ["start_monitor", "start_log_monitor"])
def test_a_monitor_is_started_in_one_place_which_is_switched_off_and_restored(name):
    start = getattr(node.Node, name)
    assert inspect.getsource(node).count(f"services.{name}(") == 1
    assert f"services.{name}(" in inspect.getsource(start)
    with ray_compat.without_monitors():
        assert getattr(node.Node, name) is not start
    assert getattr(node.Node, name) is start


def test_ray_knows_the_variables_that_start_no_spare_workers():
    compiled = Path(ray._raylet.__file__).read_bytes()
    assert all(name.encode() in compiled for name in ray_compat.NO_SPARE_WORKERS)
