import json
from pathlib import Path

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from trainables.errors import Diverged
from trainables.runtime.failures import AttemptEnded, error_outcome

needs_a_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def outcome_of(work):
    with pytest.raises(Exception) as caught:
        work()
    return error_outcome(caught.value)


def raising(error):
    raise error


def save_state():
    with Path("/dev/full").open("wb", buffering=0) as file:
        torch.save(torch.zeros(10**5), file)


def masked_outage():
    try:
        raise TimeoutError
    except TimeoutError as error:
        raise ValueError("no answer") from error


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "memory"),
        (lambda: bytearray(2**60), "memory"),
        (lambda: raising(torch.OutOfMemoryError("CUDA")), "memory"),
        pytest.param(save_state, "disk", marks=needs_a_full_device),
        (lambda: raising(BadInput("mend it")), "bad_input"),
        (lambda: {}["key"], "code"),
        (lambda: torch.zeros(2).sofmax(), "code"),
        (lambda: torch.zeros(2) + torch.zeros(3), "code"),
        (lambda: torch.nn.Linear(2, 2)(torch.zeros(3)), "code"),
        (lambda: raising(ConnectionError("reset by peer")), "error"),
        (lambda: raising(RuntimeError("CUDA error: unspecified launch failure")), "error"),
        (lambda: json.loads("<html>Bad gateway"), "error"),
        (lambda: torch.distributed.get_rank(torch.zeros(1)), "error"),
        (masked_outage, "error"),
    ],
)
def test_causes(work, cause):
    assert outcome_of(work).cause == cause


def test_divergence_and_a_carried_outcome_are_no_failures():
    diverged = outcome_of(lambda: raising(Diverged("the loss is nan")))
    assert (diverged.state, diverged.cause) == ("diverged", None)
    assert diverged.reason == "the loss is nan"
    assert outcome_of(lambda: raising(AttemptEnded(diverged))) == diverged


def test_the_place_is_the_innermost_line_of_the_user():
    def loss():
        return torch.nn.Linear(2, 2)(torch.zeros(3))

    assert outcome_of(loss).place == f"{__file__}, line {loss.__code__.co_firstlineno + 1}"


def test_no_secret_is_recorded(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("from-a-file\n")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    text = "from-a-file from-the-environment mysql://me:a-uri@host/x?pwd=a-query&ssl=1"
    outcome = outcome_of(lambda: raising(OSError(text)))
    assert outcome.reason == "OSError: [secret] [secret] mysql://me@host/x?ssl=1"
    assert outcome.traceback.endswith(f"{outcome.reason}\n")


def test_a_key_in_the_sweep_file_is_refused():
    with pytest.raises(BadInput, match="api_key would be stored") as refusal:
        load_sweep("smoke", ["cells.method=[{name: 'lab:loss', api_key: hunter2}]"])
    assert "hunter2" not in str(refusal.value)
