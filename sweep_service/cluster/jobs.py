"""Running this program's commands on a cluster, through the Ray Jobs API."""

import json
import logging
import os
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from search_spaces.cells import expand
from search_spaces.errors import BadInput, missing_extra
from sweep_service.cluster.carrying import unzip, zipped
from sweep_service.request import Request
from trainables.store.addresses import scrubbed, with_credentials, without_credentials
from trainables.store.folder import RunFolder
from trainables.store.secrets import failure_at

# Hidden, so that it is not taken for a carried file.
_ORDER = ".sweep-job.json"
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_POLL_SECONDS = 2
# Ray would kill the driver 3 seconds after `sweep stop`, before it has tidied up.
_JOB_SETTINGS = {"RAY_JOB_STOP_WAIT_TIME_S": "40"}


def received_request() -> Request:
    """Inside a job: what `Jobs.submit` sent."""
    # Ranks get their files from the run folder. Ray's way is unsafe where nodes share a disk:
    # each one that unpacks the job deletes the working directory of the others.
    config = json.loads(os.environ[_JOB_CONFIG])
    os.environ[_JOB_CONFIG] = json.dumps(config | {"runtime_env": {}})
    order = json.loads(Path(_ORDER).read_text())
    folder = RunFolder(order["out"])
    return Request(expand(order["document"]), folder, "auto", carried=zipped(Path.cwd()))


class Jobs:
    """Ray finds the token in RAY_AUTH_TOKEN or ~/.ray/auth_token. No secret travels in a job."""

    def __init__(self, address: str) -> None:
        self._address = without_credentials(address)
        self._has_credentials = self._address != address
        if not address.startswith(("http://", "https://")):
            raise BadInput(
                f"--address {self._address}: give the Jobs API, such as http://HOST:8265"
            )
        # Ray would prefer either of these to the address that it is given.
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(name, None)
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        try:
            import aiohttp_cors  # noqa: F401
            from ray.job_submission import JobSubmissionClient
        except ImportError as error:
            raise missing_extra("the Ray Jobs API", "cluster") from error
        logging.getLogger("ray").setLevel(logging.WARNING)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        with self._talking():
            self._client = JobSubmissionClient(address)

    def submit(self, command: Sequence[str], request: Request, out: str) -> str:
        """Send a sweep with its plug-ins and data, for `sweep job`."""
        request = request.packed()
        order = json.dumps({"document": request.sweep.document, "out": out})
        _check_travels(out, request.sweep.document)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, _ORDER).write_text(order)
            if request.carried:
                unzip(request.carried, Path(scratch))
            return self._start(request.sweep.outline.name, ["job", *command], working_dir=scratch)

    def resume(self, out: str, overrides: Sequence[str]) -> str:
        _check_travels(out, [word.partition("=")[2] for word in overrides])
        name = out.rstrip("/").rpartition("/")[2]
        return self._start(name, ["resume", "--address", "auto", "--", out, *overrides])

    def log(self, job: str) -> str:
        with self._talking():
            return self._client.get_job_logs(job)

    def follow(self, job: str) -> Iterator[str]:
        """Its log as it grows, until it ends."""
        shown, ended = 0, False
        while not ended:
            ended = self.exit_code(job) is not None
            text = self.log(job)
            if fresh := text[shown:]:
                yield fresh
            shown = max(shown, len(text))
            time.sleep(0 if ended else _POLL_SECONDS)

    def exit_code(self, job: str) -> int | None:
        """In this program's terms; None while it runs."""
        with self._talking():
            info = self._client.get_job_info(job)
        if not info.status.is_terminal():
            return None
        return 0 if info.status == "SUCCEEDED" else 2 if info.driver_exit_code == 2 else 1

    def stop(self, job: str) -> bool:
        """Wait until it has ended, and say whether it was running."""
        with self._talking():
            was_running = self._client.stop_job(job)
        while self.exit_code(job) is None:
            time.sleep(1)
        return was_running

    def _start(self, name: str, words: Sequence[str], **environment: Any) -> str:
        with self._talking():
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", "sweep_service", *words]),
                submission_id=f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40].strip('-') or 'sweep'}"
                f"-{secrets.token_hex(3)}",
                runtime_env={"env_vars": _JOB_SETTINGS, **environment},
            )

    @contextmanager
    def _talking(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise BadInput(
                f"{self._address} refuses this request; put the cluster's token in "
                "RAY_AUTH_TOKEN or ~/.ray/auth_token"
            ) from None
        except (OSError, RuntimeError, ValueError) as error:
            cause = failure_at(error, self._has_credentials)
            raise BadInput(f"the Jobs API at {self._address}: {cause}") from None


def _check_travels(out: str, settings: Any) -> None:
    if not out.startswith(("/", "s3://")):
        raise BadInput(
            f"{scrubbed(out)} would be lost with the job's own folder; "
            "give --out an absolute path that every node mounts, or an s3:// folder"
        )
    for given in with_credentials([out, settings]):
        raise BadInput(
            "an address holds a password, or a part that may be one, which Ray would keep with the "
            f"job. Give only {scrubbed(given)}, and set MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or PGPASSWORD, on the head node"
        )
