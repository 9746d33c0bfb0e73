"""Starting an embedded Ray, or joining a cluster."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from search_spaces.errors import BadInput
from sweep_service.stopping import Stopped, sheltering_children, stop_on_signals
from trainables.store.addresses import without_credentials
from trainables.store.secrets import redacted


def configure_ray(address: str | None) -> None:
    """Call this before anything imports Ray, as a plug-in may: it reads its settings on import."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        # Despite its name, this is what binds every port to loopback, on any system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # A token of this run's own, so that Ray writes none to the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    if address and ("://" in address or without_credentials(address) != address):
        raise BadInput(
            "--address takes HOST:6379 or auto, on a node of the cluster; "
            "from elsewhere, use `sweep submit`"
        )
    configure_ray(address)
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address is None:
            _start(options)
        else:
            _join(address, options)
        stop_on_signals()
        yield
    finally:
        ray.shutdown()


def _start(options: dict[str, Any]) -> None:
    import ray

    # Ray would end a downstream task's idle process, and the next would import torch anew.
    options = options | {"_system_config": {"num_workers_soft_limit": os.cpu_count()}}
    try:
        # Without a dashboard, this process only gathers usage statistics. Even with those off
        # it asks cloud metadata addresses who hosts the machine, and no setting stops that.
        with patch("ray._private.node.Node.start_api_server"), sheltering_children():
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    except Exception as error:  # Ray raises a bare one.
        if "timed out during startup" not in str(error):
            raise
        raise Stopped("Ray did not start in time, as happens on a very busy machine") from None


def _join(address: str, options: dict[str, Any]) -> None:
    import ray

    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = redacted(str(error))
        raise BadInput(f"--address {address}: cannot join that Ray cluster: {cause}") from None
