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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput, missing_extra
from search_spaces.loading.cells import Sweep
from search_spaces.loading.expansion import expand
from sweep_service.cluster.bundle import zip_folder
from sweep_service.cluster.ray_compat import drop_job_runtime_env
from trainables.store.archives import unzip
from trainables.store.redaction.secrets import describe_connection_error
from trainables.store.redaction.urls import find_credentials, scrub, strip_credentials

# Hidden, so that it is left out of the bundle.
_JOB_FILE = ".sweep-job.json"
_POLL_SECONDS = 2
# Ray would kill the driver 3 seconds after `sweep stop`, before it has tidied up.
_JOB_SETTINGS = {"RAY_JOB_STOP_WAIT_TIME_S": "40"}
_NAME, _OUT = "sweep_name", "sweep_out"


@dataclass(frozen=True)
class SweepJob:
    id: str | None
    """None for a driver that joined the cluster with `--address`."""
    name: str
    out: str
    has_ended: bool


def job_metadata(name: str, out: str) -> dict[str, str]:
    """What marks a Ray job as a sweep, for `JobsClient.sweeps`."""
    return {_NAME: name, _OUT: out.rstrip("/")}


def receive_job() -> tuple[Sweep, bytes | None, str]:
    """Inside a job: the sweep, the bundle and the run folder that `JobsClient.submit` sent."""
    # Ranks get their files from the run folder. Ray's way is unsafe where nodes share a disk:
    # each one that unpacks the job deletes the working directory of the others.
    drop_job_runtime_env()
    job = json.loads(Path(_JOB_FILE).read_text())
    return expand(job["document"]), zip_folder(Path.cwd()), job["out"]


class JobsClient:
    """Submits, follows and stops sweeps through the Jobs API at `address`.

    Ray finds the cluster's token in RAY_AUTH_TOKEN or ~/.ray/auth_token. A job never holds a
    secret, since Ray keeps it and shows it to others.
    """

    def __init__(self, address: str) -> None:
        self._address = strip_credentials(address)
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
            from ray.exceptions import AuthenticationError
            from ray.job_submission import JobSubmissionClient
        except ImportError as error:
            raise missing_extra("the Ray Jobs API", "cluster") from error
        logging.getLogger("ray").setLevel(logging.WARNING)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        with self._api_errors():
            try:
                self._client = JobSubmissionClient(address)
            except AuthenticationError:
                # Without a token, Ray raises this before it has asked anyone. Only the cluster can
                # say whether it is there, and wants one. A header that is None is not sent.
                self._client = JobSubmissionClient(address, headers={"Authorization": None})

    def submit(
        self,
        command: str,
        sweep: Sweep,
        bundle_zip: bytes | None,
        out: str,
        options: Sequence[str] = (),
    ) -> str:
        """Start `sweep job COMMAND` on a sweep and its bundle, and return the job's id."""
        _check_submittable(out, sweep.document)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, _JOB_FILE).write_text(
                json.dumps({"document": sweep.document, "out": out})
            )
            if bundle_zip:
                unzip(bundle_zip, Path(scratch))
            return self._start(
                sweep.settings.name, out, ["job", command, *options], working_dir=scratch
            )

    def resume(self, out: str, overrides: Sequence[str], options: Sequence[str] = ()) -> str:
        _check_submittable(out, [word.partition("=")[2] for word in overrides])
        name = out.rstrip("/").rpartition("/")[2]
        return self._start(
            name, out, ["resume", "--address", "auto", *options, "--", out, *overrides]
        )

    def sweeps(self) -> list[SweepJob]:
        """The latest job of each run folder, oldest first. A driver that joined counts as one."""
        with self._api_errors():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        latest: dict[str, SweepJob] = {}
        for job in jobs:
            labels = job.metadata or {}
            out, has_ended = labels.get(_OUT), job.status.is_terminal()
            # A second driver is refused, and the first goes on.
            if out and not (has_ended and out in latest and not latest[out].has_ended):
                latest[out] = SweepJob(job.submission_id, labels.get(_NAME, ""), out, has_ended)
        return list(latest.values())

    def log(self, job: str) -> str:
        with self._api_errors(job):
            return self._client.get_job_logs(job)

    def follow(self, job: str) -> Iterator[str]:
        """Yield each new part of the job's log, until the job ends."""
        printed, ended = 0, False
        while not ended:
            ended = self.exit_code(job) is not None
            text = self.log(job)
            if fresh := text[printed:]:
                yield fresh
            printed = max(printed, len(text))
            time.sleep(0 if ended else _POLL_SECONDS)

    def exit_code(self, job: str) -> int | None:
        """The exit code of a job that has ended (0, 1, or 2 for bad input); None while it runs."""
        with self._api_errors(job):
            info = self._client.get_job_info(job)
        if not info.status.is_terminal():
            return None
        return 0 if info.status == "SUCCEEDED" else 2 if info.driver_exit_code == 2 else 1

    def stop(self, job: str) -> bool:
        """Stop a job, wait until it has ended, and say whether it was running."""
        with self._api_errors(job):
            was_running = self._client.stop_job(job)
        while self.exit_code(job) is None:
            time.sleep(1)
        return was_running

    def _start(self, name: str, out: str, words: Sequence[str], **environment: Any) -> str:
        with self._api_errors():
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", "sweep_service", *words]),
                submission_id=f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[:40].strip('-') or 'sweep'}"
                f"-{secrets.token_hex(3)}",
                runtime_env={"env_vars": _JOB_SETTINGS, **environment},
                # `sweep doctor` runs no sweep.
                metadata=job_metadata(name, out) if {"run", "resume"} & {*words[:2]} else {},
            )

    @contextmanager
    def _api_errors(self, job: str | None = None) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise BadInput(
                f"{self._address} refuses this request; put the cluster's token in "
                "RAY_AUTH_TOKEN or ~/.ray/auth_token"
            ) from None
        except (OSError, RuntimeError, ValueError) as error:
            if job is not None and "status code 404" in str(error):
                raise BadInput(
                    f"the cluster at {self._address} knows no job {job!r}; "
                    f"`sweep list --address {self._address}` shows its sweeps"
                ) from None
            cause = describe_connection_error(error, self._has_credentials)
            is_absent = isinstance(error, ConnectionError)
            advice = " Start the cluster, forward its port, or give its --address" * is_absent
            raise BadInput(f"the Jobs API at {self._address}: {cause}{advice}") from None


def _check_submittable(out: str, settings: Any) -> None:
    if not out.startswith(("/", "s3://")):
        raise BadInput(
            f"{scrub(out)} would be lost with the job's own folder; "
            "give --out an absolute path that every node mounts, or an s3:// folder"
        )
    for address in find_credentials([out, settings]):
        raise BadInput(
            "an address holds a password, or a part that may be one, which Ray would keep with the "
            f"job. Give only {scrub(address)}, and set MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or PGPASSWORD, on the head node"
        )
