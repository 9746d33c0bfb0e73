from threading import Event
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants

from trainables.runtime.heartbeat import Heartbeat


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    (blobs := tmp_path / "models--lab--model" / "blobs").mkdir(parents=True)
    with (blobs / "abc.incomplete").open("wb", buffering=0) as file:
        yield file


def during(work):
    """The result of `work(heartbeat, beat)`, run as a step that makes no forward pass."""
    beat = Event()
    heartbeat = Heartbeat(SimpleNamespace(write_heartbeat=beat.set), 0.05, torch.device("cpu"))
    [result] = heartbeat.follow(work(heartbeat, beat) for _ in range(1))
    return result


def test_a_download_is_progress_only_while_it_grows(download):
    def work(_, beat):
        beats = [beat.wait(0.05)]
        download.write(b"x" * 2**16)
        beats.append(beat.wait(60))
        beat.clear()
        return [*beats, beat.wait(0.05)]

    assert during(work) == [False, True, False]


def test_moving_weights_is_progress(download):
    def work(heartbeat, beat):
        with heartbeat.transferring():
            return beat.wait(60)

    assert during(work) is True
