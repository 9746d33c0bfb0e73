import shutil
from collections import Counter

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.reporting.analysis.results import Results
from sweep_service.run.admission.admit import Admission
from sweep_service.run.admission.checks import check_machines
from sweep_service.run.request import SweepRequest
from sweep_service.run.resume import resume_request
from tests.support.sweeps import GRID, own_trials, prepared, run_inline, small_sweep
from trainables.store.folder import RunFolder

FINISHED = ("cells.method=[grad_diff,npo]", "seeds=[0,1]", *GRID)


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
        ("search.trials=2", "search.trials"),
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


@pytest.mark.slow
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
    new = [run for name, run in after.items() if name not in before]
    assert Counter((run.trial.cell, run.trial.seed) for run in new) == added
    assert {run.state for run in new} == {"completed"}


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "weight", "edited"),
    [
        ("lab_a", "1", "lab_a/loss.py"),
        ("lab_b", "1", "lab_b/weight.py"),
        ("lab_c", "1e99", "lab_c/loss.py"),
    ],
    ids=["its module", "a module that it imports", "after it has only diverged"],
)
def test_an_edited_plug_in_does_not_get_its_old_results(
    tmp_path, monkeypatch, name, weight, edited
):
    (tmp_path / name).mkdir()
    code = "from .weight import W\ndef loss(forget, retain):\n    return -W * forget.nll()\n"
    for file, text in (("loss", code), ("weight", f"W = {weight}\n"), ("unrelated", "")):
        (tmp_path / name / f"{file}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    models = ("model.original=tiny-random", "model.retrain=tiny-random")
    sweep = small_sweep(f"cells.method={name}.loss:loss", "train.epochs=1", *models)
    run_inline(sweep, tmp_path / "out")
    (tmp_path / name / "unrelated.py").write_text("edited = True")
    prepared(sweep, tmp_path / "out")
    (tmp_path / edited).write_text((tmp_path / edited).read_text() + "W = 2\n")
    with pytest.raises(BadInput, match="loss:loss's code"):
        prepared(sweep, tmp_path / "out")


def test_another_precision_is_named(copy):
    admission = Admission(SweepRequest(small_sweep(*FINISHED), RunFolder(str(copy))))
    with pytest.raises(BadInput, match=r"train\.precision .* is fp32, here it is bf16"):
        admission.take_folder(has_gpu=True, plugin_modules={}).__enter__()


@pytest.mark.parametrize("intruder", ["sweep", "file"])
def test_a_folder_that_is_filled_during_the_checks_is_left_alone(tmp_path, intruder):
    admission = Admission(SweepRequest(small_sweep(), RunFolder(str(tmp_path))))
    if intruder == "sweep":
        prepared(small_sweep("name=other"), tmp_path)
    else:
        (tmp_path / "report").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(BadInput, match="another driver" if intruder == "sweep" else "report"):
        admission.take_folder(has_gpu=False, plugin_modules={}).__enter__()
    assert contents(tmp_path) == before


def test_a_resume_does_not_undo_what_another_driver_added_since_it_read_the_folder(copy):
    request = resume_request(str(copy), (), None)
    prepared(small_sweep(*FINISHED, "seeds=[0,1,2]"), copy)
    before = contents(copy)
    with pytest.raises(BadInput, match="another driver"):
        Admission(request).take_folder(has_gpu=False, plugin_modules={}).__enter__()
    assert contents(copy) == before


def test_only_a_new_sweep_is_warned_of_a_small_disk(copy, tmp_path, monkeypatch):
    begun, new = RunFolder(str(copy)), RunFolder(str(tmp_path / "new"))
    monkeypatch.setattr(type(new.files), "free_bytes", lambda _: 1)
    monkeypatch.setattr("sweep_service.cluster.resource_warnings.disk_bytes", lambda *_: 2)
    assert "the run folder needs" in check_machines(new, small_sweep(), survey=False)[1][0]
    assert check_machines(begun, small_sweep(), survey=False)[1] == []


def test_text_that_looks_like_a_number_survives_a_resume(tmp_path):
    sweep = small_sweep("cells.method=[{name: npo, label: '1e-4'}]")
    prepared(sweep, tmp_path)
    assert resume_request(str(tmp_path), (), None).sweep.cells == sweep.cells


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
    prepared(small_sweep("tracking.uri=postgresql://me:s3cret/+x@db/mlflow"), tmp_path)
    stored = b"".join(contents(tmp_path).values())
    assert b"postgresql://me@db/mlflow" in stored and b"s3cret" not in stored


def test_the_stored_sweep_file_gives_the_same_cells(finished):
    stored = load_sweep(str(finished.files.full_path("sweep.yaml")))
    assert stored.cells == small_sweep(*FINISHED).cells
