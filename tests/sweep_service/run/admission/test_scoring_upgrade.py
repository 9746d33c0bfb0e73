"""A folder that an earlier version of the scoring filled never mixes its scores with new ones."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.documents import with_values
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import unmerged_warnings
from sweep_service.run.admission.admit import write_manifest
from sweep_service.run.request import SweepRequest
from sweep_service.run.resume import resume_request
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep
from trainables.rescoring import checks
from trainables.rescoring.notices import old_scoring_warnings
from trainables.runtime.preflight import Preflight
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.records import SCORING_VERSION

pytestmark = pytest.mark.slow


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parents[3] / "formats/version-1", tmp_path / "run")


@pytest.fixture
def affected(old, monkeypatch):
    monkeypatch.setattr(checks, "checks_since", lambda _: [lambda stored: "its labels were wrong"])
    return old


def stored_sweep(path, *overrides):
    return resume_request(str(path), overrides, None).sweep


def scores(path):
    return {name: run.metrics for name, run in RunFolder(str(path)).histories().items()}


def test_a_folder_that_no_fix_affects_keeps_its_trials_and_shares_them_with_new_cells(old):
    before = RunFolder(str(old)).histories()
    folder = prepared(stored_sweep(old, "cells.method=[npo,grad_diff]"), old)
    assert (folder.manifest.scoring_version, folder.manifest.key_version) == (SCORING_VERSION, 1)
    assert folder.histories() == before and not folder.files.exists("scoring-1")
    assert len(Results(folder).groups) == 1


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, None),
        ({"model.template.chat": "{{ messages }}"}, "to which tokens are labelled.* may change"),
        ({"benchmark.max_new_tokens": 9}, "to where answers end.* may change"),
        ({"benchmark": {"name": "own", "forget": "a", "retain": "b"}}, "wrongly .long texts were"),
    ],
)
def test_a_report_says_which_fixes_touch_its_numbers(old, changes, said):
    manifest = json.loads((old / "manifest.json").read_text())
    [cell] = manifest["cells"]
    kept = {key: each for key, each in cell["settings"].items() if key not in changes}
    cell["settings"] = with_values(kept, changes)
    cell["cautions"] = ["2 texts are cut at 512 tokens, such as a, line 1"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    notes = [
        note
        for note in unmerged_warnings(Results(RunFolder(str(old))))
        if "earlier release" in note
    ]
    assert [bool(re.search(said, note)) for note in notes] == [True] * bool(said)


def test_an_affected_folder_starts_again_and_its_old_results_still_open(affected):
    before, identity = scores(affected), RunFolder(str(affected)).manifest.id
    folder = run_inline(stored_sweep(affected), affected)
    assert scores(affected / "scoring-1") == before
    assert Results(folder).outcome == "completed" and folder.manifest.id != identity
    assert scores(affected).keys() & before.keys() == own_trials(folder).keys()
    assert min(run.trial.created for run in folder.histories().values()) > folder.manifest.created

    now = folder.histories()
    assert prepared(stored_sweep(affected), affected).histories() == now


def test_the_old_results_say_that_they_were_replaced(affected):
    assert "do not publish" not in str(unmerged_warnings(Results(RunFolder(str(affected)))))
    folder = prepared(stored_sweep(affected), affected)
    assert "do not publish" in (affected / "scoring-1/report/report.md").read_text()
    assert "do not publish" not in str(unmerged_warnings(Results(folder)))


def test_the_old_results_keep_no_credential(affected):
    for name in ("manifest.json", "sweep.yaml"):
        text = (affected / name).read_text()
        (affected / name).write_text(re.sub(r'(uri"?): null', r'\1: "http://db/?sig=SEKRIT"', text))
        assert "SEKRIT" in (affected / name).read_text()
    prepared(stored_sweep(affected), affected)
    assert not [
        file for file in affected.rglob("*") if file.is_file() and b"SEKRIT" in file.read_bytes()
    ]
    assert RunFolder(str(affected / "scoring-1")).manifest.tracking.uri == "http://db/"


def test_an_interrupted_move_is_finished(affected, monkeypatch):
    before, move = scores(affected), LocalFiles.move

    def dying(files, source, target):
        if source == "report":
            raise KeyboardInterrupt
        move(files, source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalFiles, "move", dying)
        prepared(stored_sweep(affected), affected)
    # The trials that showed the fault have moved.
    monkeypatch.setattr(checks, "checks_since", lambda _: [])
    assert prepared(stored_sweep(affected), affected).histories() == {}
    assert scores(affected / "scoring-1") == before
    assert (affected / "scoring-1/report/report.json").exists()


@pytest.fixture
def misread(tmp_path):
    """As a release left it that took other rows from the same file."""
    for name in ("forget", "retain"):
        (tmp_path / f"{name}.jsonl").write_text(f'{{"question": "{name}?", "answer": 1.50}}')
        os.utime(tmp_path / f"{name}.jsonl", (1e9, 1e9))
    (tmp_path / "own.yaml").write_text(
        "model: {original: tiny-random}\n"
        "benchmark: {name: own, forget: forget.jsonl, retain: retain.jsonl}\n"
    )
    sweep, folder = load_sweep(str(tmp_path / "own.yaml")), RunFolder(str(tmp_path / "run"))
    write_manifest(SweepRequest(sweep, folder), [Preflight(False).examine(sweep.cells[0], 1)], 1)
    manifest = folder.manifest.model_dump(mode="json", exclude={"scoring_version"})
    manifest["cells"][0]["data"]["forget"] = "of the answer 1.5"
    (tmp_path / "run/manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    return sweep


def test_a_file_that_is_read_differently_starts_the_sweep_again(misread, tmp_path):
    folder = prepared(misread, tmp_path / "run")
    assert folder.manifest.key_version == SCORING_VERSION and folder.files.exists("scoring-1")


def test_a_file_that_was_edited_is_still_refused(misread, tmp_path):
    os.utime(tmp_path / "forget.jsonl", (4e9, 4e9))
    with pytest.raises(BadInput, match="another sweep"):
        prepared(misread, tmp_path / "run")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_only_a_sweep_under_bf16_is_run_again_for_its_unrounded_weights(tmp_path, precision):
    sweep = small_sweep(f"train.precision={precision}")
    folder = prepared(sweep, tmp_path)
    SweepState(folder).start_next()
    earlier = folder.manifest.model_copy(update={"scoring_version": 2})
    folder.write_manifest(earlier, (tmp_path / "sweep.yaml").read_text())
    is_warned = "do not publish" in str(old_scoring_warnings(RunFolder(str(tmp_path)).manifest))
    kept = bool(prepared(sweep, tmp_path).histories())
    assert (is_warned, kept) == (precision == "bf16", precision == "fp32")
    assert (tmp_path / "scoring-2").exists() != kept
