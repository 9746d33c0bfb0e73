"""`--rerun-changed` reaches the driver, by every way of starting a sweep."""

import shlex
from contextlib import chdir
from unittest.mock import patch

import pytest

from search_spaces.errors import BadInput
from sweep_service import api
from tests.support.commands import invoke
from tests.support.sweeps import prepared, small_sweep

pytestmark = pytest.mark.slow


def driver(request, *_):
    raise BadInput(f"the driver got {request.rerun_changed}")


@pytest.mark.parametrize("asked", [False, True])
def test_the_option_reaches_the_driver(tmp_path, monkeypatch, asked):
    out, option, said = tmp_path / "out", ["--rerun-changed"] * asked, []
    prepared(small_sweep(), out)
    monkeypatch.setattr("sweep_service.run.driver.run_sweep", driver)
    monkeypatch.setattr("sweep_service.cluster.jobs.drop_job_runtime_env", lambda: None)
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_AUTH_MODE"):
        monkeypatch.setenv(name, "")  # `submit` changes them.

    def start(words):
        said.append(f"the driver got {asked}" in invoke(*words).output)
        raise BadInput("started")

    def start_job(entrypoint, runtime_env, **_):
        with chdir(runtime_env.get("working_dir", tmp_path)):
            start(shlex.split(entrypoint)[3:])

    monkeypatch.setattr(api, "_run_streaming", lambda command: start(command[3:]))
    with pytest.raises(BadInput, match="started"):
        api.run_sweep("smoke", out=out, rerun_changed=asked)
    with patch("ray.job_submission.JobSubmissionClient") as client:
        client.return_value.submit_job = start_job
        for words in (["smoke"], ["--resume"]):
            invoke("submit", *words, *option, "--out", out, "--address", "http://127.0.0.1:1")
    assert said == [True] * 3
