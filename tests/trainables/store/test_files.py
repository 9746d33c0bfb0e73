"""One contract, for a local folder and for a real S3 server."""

import os
import time
import uuid
from unittest.mock import patch

import pytest

from search_spaces.errors import BadInput
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import RATES, cell_of, drive, folder_of
from tests.support.servers import Site, free_port, missing
from trainables.store.files.factory import open_files


@pytest.fixture(scope="module")
def s3():
    if missing("weed"):
        pytest.skip("needs `make servers`")
    with Site() as site, patch.dict(os.environ, site.s3()):
        yield site.s3_server


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def files(request, tmp_path):
    if request.param == "local":
        return open_files(str(tmp_path / "odd [name]*"))
    request.getfixturevalue("s3")
    return open_files(f"s3://sweeps/{uuid.uuid4().hex}/a prefix/")


def test_a_file_appears_whole_or_not_at_all(files):
    files.write("a/b", "old")
    with pytest.raises(OSError, match="full"), files.staging("a/b") as draft:
        draft.write_text("half")
        assert files.names("a") == ["b"]
        raise OSError("full")
    assert (files.read("a/b"), files.sizes()) == (b"old", {"a/b": 3})


def test_a_folder_goes_there_and_back(files):
    with files.staging("a/model") as draft:
        (draft / "inner").mkdir(parents=True)
        (draft / "inner/weights").write_text("12")
    with files.fetch("a/model") as folder, files.fetch("a/model/inner/weights") as file:
        assert (folder / "inner/weights").read_text() == file.read_text() == "12"


def test_removing_spares_names_that_begin_alike(files):
    for name in ("trial/x/y", "trial-seed1/x", "file", "file2"):
        files.write(name, "1")
    for name in ("trial", "file", "absent"):
        files.remove(name)
    assert sorted(files.sizes()) == ["file2", "trial-seed1/x"]
    assert files.names("absent") == []


def test_a_move_can_be_repeated(files):
    for name in ("a/b/c", "a2", "file"):
        files.write(name, name)
    for name in ("a", "file", "a", "absent"):
        files.move(name, f"old/{name}")
    contents = {name: files.read(name) for name in files.sizes()}
    assert contents == {"a2": b"a2", "old/a/b/c": b"a/b/c", "old/file": b"file"}


def test_a_lost_trial_is_missed_and_a_losers_weights_go(files):
    folder = folder_of(files.url, cell_of(1, lr=RATES[:2]))

    def score(lr, done, trial):
        files.write(folder.trial(trial.id).weights, "x")
        return -lr

    drive(SweepState(folder), score)
    assert [e for e in files.sizes() if "weights." in e] == ["trials/cell-001/weights.safetensors"]
    files.remove("trials/cell-001")
    with pytest.raises(BadInput, match="cell-001 is missing"):
        folder.histories()
    folder.repair()
    assert folder.histories()["cell-001"].state == "pending"


def test_only_the_first_creates(files):
    files.create("a/b", "first")
    with pytest.raises(FileExistsError):
        files.create("a/b", "second")
    assert files.read("a/b") == b"first"


def test_a_marker_is_seen_by_others_and_leaves_nothing(files):
    with files.marker() as (root, name):
        assert open_files(root).exists(name)
    assert not open_files(root).exists(name) and files.sizes() == {}


@pytest.mark.slow
def test_a_server_that_comes_back_is_waited_for(s3, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    files, pause = open_files("s3://sweeps/outage"), time.sleep
    files.write("a", "1")
    s3.stop()

    def restart(seconds):
        if s3.process.returncode is not None:
            s3.start()
        pause(seconds)

    monkeypatch.setattr(time, "sleep", restart)
    assert files.names("") == ["a"]


@pytest.mark.slow
def test_wrong_keys_and_an_absent_server_are_clear_errors(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(BadInput, match="not a folder that can be written"):
        open_files("s3://sweeps/run").check_writable()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(OSError, match="S3: Could not connect"):
        open_files("s3://sweeps/run").exists("manifest.json")


@pytest.mark.parametrize("url", ["s3://", "s3://key:hunter2@bucket/run", "gs://bucket/run"])
def test_other_addresses_are_refused_without_repeating_them(url):
    with pytest.raises(BadInput, match="s3://") as refusal:
        open_files(url)
    assert "hunter2" not in str(refusal.value)
