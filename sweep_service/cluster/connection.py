"""Starting an embedded Ray, or joining a cluster."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from search_spaces.errors import BadInput
from sweep_service.cluster import ray_compat
from sweep_service.stopping import Stopped, block_sighup, stop_on_signals
from trainables.store.redaction.secrets import redact
from trainables.store.redaction.urls import strip_credentials

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def configure_ray(address: str | None) -> None:
    """Switch Ray's telemetry off, and keep an embedded Ray (no `address`) to this machine.

    Ray reads these settings on import. So call this before anything imports it, as a plug-in may.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ.update(ray_compat.LOOPBACK_ONLY | ray_compat.NO_SPARE_WORKERS)
        # A token for this run only, so that Ray writes none to the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


@contextmanager
def ray_session(address: str | None, metadata: dict[str, str] | None = None) -> Iterator[None]:
    """Join the cluster at `address`, or start an embedded Ray. `configure_ray` must come first."""
    if address and ("://" in address or strip_credentials(address) != address):
        raise BadInput(
            "--address takes HOST:6379 or auto, on a node of the cluster; "
            "from elsewhere, use `sweep submit`"
        )
    import ray

    try:
        if address is None:
            _start()
        else:
            _join(address, metadata)
        stop_on_signals()
        yield
    finally:
        ray.shutdown()


def _start() -> None:
    import ray

    options = _QUIET | ray_compat.KEEP_IDLE_WORKERS
    try:
        with ray_compat.without_api_server(), ray_compat.without_monitors(), block_sighup():
            # With no count of TPUs given, Ray may ask cloud metadata for it.
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    except Exception as error:
        if ray_compat.STARTUP_TIMEOUT_TEXT not in str(error):
            raise
        raise Stopped("Ray did not start in time, as happens on a very busy machine") from None


def _join(address: str, metadata: dict[str, str] | None) -> None:
    import ray

    try:
        ray.init(address, job_config=ray.job_config.JobConfig(metadata=metadata), **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = redact(str(error))
        raise BadInput(f"--address {address}: cannot join that Ray cluster: {cause}") from None
