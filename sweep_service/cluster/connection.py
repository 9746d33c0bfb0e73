"""Starting an embedded Ray, or joining a cluster."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from search_spaces.errors import BadInput


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Call this before anything imports Ray, which reads its settings on import."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        # Despite its name, this is what binds every port to loopback, on any system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # A token of this run's own, so that Ray writes none to the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is None:
        # Without a dashboard, this process only gathers usage statistics. Even with those off it
        # asks cloud metadata addresses who hosts the machine, and no setting stops that.
        with patch("ray._private.node.Node.start_api_server"):
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    else:
        try:
            ray.init(address, **options)
        except (ConnectionError, ValueError) as error:
            raise BadInput(f"--address {address}: cannot join that Ray cluster: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()
