"""Folders as released formats wrote them. They are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report import write_report
from sweep_service.run.resume import resume_request
from tests.support.sweeps import own_trials, run_inline
from trainables.store.folder import RunFolder
from trainables.store.records import FORMAT_VERSION


@pytest.fixture
def first(tmp_path):
    """Stopped in its last trial, after the checkpoint of epoch 2 of 3."""
    return shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "run")


@pytest.mark.slow
def test_version_1_gives_the_report_that_it_gave(first):
    stored, folder = json.loads((first / "report/report.json").read_text()), RunFolder(str(first))
    now = json.loads(json.dumps(write_report(folder, Results(folder))))
    assert (now["cells"], now["references"]) == (stored["cells"], stored["references"])


@pytest.mark.slow
def test_version_1_resumes_from_its_checkpoint(first, tmp_path):
    sweep, trained = resume_request(str(first), (), None).sweep, []
    resumed = Results(run_inline(sweep, first, lambda _, step: trained.append(step.done)))
    assert (trained, resumed.outcome) == ([3], "completed")
    for name, history in own_trials(run_inline(sweep, tmp_path / "fresh")).items():
        assert resumed.histories[name].metrics == pytest.approx(history.metrics, abs=1e-4)


@pytest.fixture
def second(tmp_path):
    """Stopped in relearning on the winner, after point 2 of 3."""
    return shutil.copytree(Path(__file__).with_name("version-2"), tmp_path / "run")


def test_version_2_keeps_its_scores_and_finishes_its_tasks(second):
    stored, ran = json.loads((second / "report/report.json").read_text()), []
    sweep = resume_request(str(second), (), None).sweep
    resumed = Results(run_inline(sweep, second, lambda t, step: ran.append((t.task, step.done))))
    assert ran == [("relearning", 3), *(("long_context", done) for done in (1, 2, 3))]
    assert resumed.outcome == "completed"
    means = {key: score["mean"] for key, score in stored["cells"][0]["metrics"].items()}
    assert {key: score.mean for key, score in resumed.cells[0].metrics.items()} == means


def test_version_5_goes_on_with_its_paused_trial(tmp_path):
    """Stopped with one trial paused after epoch 2 of 3, and another after its first epoch."""
    run = shutil.copytree(Path(__file__).with_name("version-5"), tmp_path / "run")
    sweep, ran = resume_request(str(run), (), None).sweep, []
    resumed = Results(run_inline(sweep, run, lambda t, step: ran.append((t.id, step.done))))
    assert [done for name, done in ran if name == "npo-adamw-000"] == [3]
    assert resumed.outcome == "completed"


def test_a_newer_format_is_refused(first):
    manifest = first / "manifest.json"
    newer = {"format_version": FORMAT_VERSION + 1}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | newer))
    with pytest.raises(BadInput, match=rf"format {FORMAT_VERSION + 1}.*upgrade"):
        resume_request(str(first), (), None)


@pytest.mark.parametrize(("version", "task_steps"), [(3, []), (4, [1, 2] * 2)])
def test_a_later_version_gives_its_report_and_resumes(tmp_path, version, task_steps):
    """Stopped after epoch 1 of 3 of its last seed. Version 4 then runs a task on both seeds."""
    run = shutil.copytree(Path(__file__).with_name(f"version-{version}"), tmp_path / "run")
    stored, ran = json.loads((run / "report/report.json").read_text()), []
    means = {key: score["mean"] for key, score in stored["cells"][0]["metrics"].items()}
    metrics = Results(RunFolder(str(run))).cells[0].metrics
    assert means and {key: score.mean for key, score in metrics.items()} == means
    sweep = resume_request(str(run), (), None).sweep
    resumed = Results(run_inline(sweep, run, lambda _, step: ran.append(step.done)))
    assert (ran, resumed.outcome) == ([2, 3, *task_steps], "completed")
    assert RunFolder(str(run)).manifest.format_version == FORMAT_VERSION
