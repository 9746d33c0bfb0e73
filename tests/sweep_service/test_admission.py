import shutil
from collections import Counter

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading import load_sweep
from sweep_service.reporting.results import Results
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
        ("seeds=[1,0]", "seeds"),
        ("seeds=[0,2]", "seeds"),
        ("search.trials=4", "search.trials"),
        ("model.template.date=today", "model.template.date"),
    ],
)
def test_another_sweep_is_refused_and_overwrites_nothing(copy, change, key):
    before = contents(copy)
    with pytest.raises(BadInput, match=f"holds another sweep: there {key} (is|has)"):
        prepared(small_sweep(*FINISHED, change), copy)
    assert contents(copy) == before


def test_the_same_sweep_in_a_moved_folder_has_nothing_left_to_run(finished, copy):
    again = run_inline(small_sweep(*FINISHED, "train.micro_batch_size=2"), copy)
    assert own_trials(again) == own_trials(finished)
    assert again.manifest.id == finished.manifest.id


@pytest.mark.parametrize(
    ("change", "added"),
    [
        ("seeds=[0,1,2]", {("grad_diff-adamw", 2): 1, ("npo-adamw", 2): 1}),
        (
            "cells.method=[finetune,grad_diff,npo]",
            {("finetune-adamw", 0): 3, ("finetune-adamw", 1): 1},
        ),
    ],
)
def test_only_what_was_added_runs(finished, copy, change, added):
    before, after = (
        finished.histories(),
        run_inline(small_sweep(*FINISHED, change), copy).histories(),
    )
    assert {name: after[name] for name in before} == before
    new = [each for name, each in after.items() if name not in before]
    assert Counter((each.trial.cell, each.trial.seed) for each in new) == added
    assert {each.state for each in new} == {"completed"}


def test_a_new_axis_keeps_the_old_cells_results(finished, copy):
    folder = prepared(small_sweep(*FINISHED, "cells.train.weight_decay=[0.5,0]"), copy)
    results = {result.cell.title: result for result in Results(folder).cells}
    for old in Results(finished).cells:
        assert results[f"{old.cell.title} × weight_decay=0"].metrics == old.metrics != {}
        assert results[f"{old.cell.title} × weight_decay=0.5"].metrics == {}


def test_a_first_driver_that_died_before_its_manifest_does_not_block_the_folder(tmp_path):
    (tmp_path / "leases").mkdir()
    for name in ("leases/000001.json", "sweep.yaml"):
        (tmp_path / name).touch()
    assert prepared(small_sweep(), tmp_path).manifest.name == "smoke"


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
    stored = load_sweep(str(finished.files.full("sweep.yaml")))
    assert stored.cells == small_sweep(*FINISHED).cells
