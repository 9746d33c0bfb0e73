import shutil

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading import load_sweep
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep

FINISHED = ("cells.method=[grad_diff,npo]", "seeds=[0,1]", "search.trials=3")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.files.url, tmp_path / "moved")


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ("name=other", "name"),
        ("train.epochs=3", "train.epochs"),
        ("cells.method=[grad_diff,rmu]", "cells"),
        ("model.template.date=today", "model.template.date"),
    ],
)
def test_another_sweep_is_refused_and_overwrites_nothing(copy, change, key):
    before = contents(copy)
    with pytest.raises(BadInput, match=f"holds another sweep: there {key} is"):
        prepared(small_sweep(*FINISHED, change), copy)
    assert contents(copy) == before


def test_the_same_sweep_in_a_moved_folder_has_nothing_left_to_run(finished, copy):
    again = run_inline(small_sweep(*FINISHED, "train.micro_batch_size=2"), copy)
    assert own_trials(again) == own_trials(finished)
    assert again.manifest.id == finished.manifest.id


def test_an_edited_plug_in_does_not_get_its_old_results(tmp_path, monkeypatch):
    module = tmp_path / "edited_lab.py"
    module.write_text("def loss(forget, retain):\n    return -forget.nll()\n")
    monkeypatch.syspath_prepend(tmp_path)
    sweep = small_sweep("cells.method=edited_lab:loss", "train.epochs=1")
    run_inline(sweep, tmp_path / "out")
    module.write_text(module.read_text().replace("-", "-2 * "))
    with pytest.raises(BadInput, match="edited_lab:loss's code"):
        prepared(sweep, tmp_path / "out")


def test_a_folder_below_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="not a folder that can be written"):
        prepared(small_sweep(), tmp_path / "file/out")


def test_a_users_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "sweep.yaml").write_text("mine")
    with pytest.raises(BadInput, match=r"sweep\.yaml of its own"):
        prepared(small_sweep(), tmp_path)
    assert contents(tmp_path) == {tmp_path / "sweep.yaml": b"mine"}


def test_a_tracking_password_is_not_stored(tmp_path):
    prepared(small_sweep("tracking.uri=postgresql://me:s3cret@db/mlflow"), tmp_path)
    stored = b"".join(contents(tmp_path).values())
    assert b"postgresql://me@db/mlflow" in stored and b"s3cret" not in stored


def test_the_stored_sweep_file_gives_the_same_cells(finished):
    stored = load_sweep(str(finished.files.local("sweep.yaml")))
    assert stored.cells == small_sweep(*FINISHED).cells
