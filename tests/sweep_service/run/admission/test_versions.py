"""Running a sweep again after its plug-ins were edited."""

import shutil
from dataclasses import replace
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import Tracking
from sweep_service.api import open_sweep
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.sections.earlier_versions import earlier_version_parts
from sweep_service.run.admission.admit import Admission
from sweep_service.run.request import SweepRequest
from sweep_service.scheduling.retention import removable_files
from sweep_service.tracking.store import tracking_uri
from sweep_service.tracking.tracker import sync
from tests.support.sweeps import own_trials, prepared, run_inline
from trainables.plugins import hashes
from trainables.plugins.imports import imported_files
from trainables.runtime import keys
from trainables.store.folder import RunFolder
from trainables.store.layout import MANIFEST

pytestmark = pytest.mark.slow

LAB = """
from trainables.interfaces import Benchmark, Episode, Example, Objective
from trainables.task import Task, TaskResult

WEIGHT = 1.0


def a(forget, retain):
    return -forget.nll()


def b(forget, retain):
    return WEIGHT * retain.nll() - forget.nll()


def c(forget, retain):
    return WEIGHT * retain.nll() - 2 * forget.nll()


class Quiz(Benchmark):
    objective = Objective("nll", "max")
    rows = {"forget": (Example("Who?", "Ada"),), "retain": (Example("Where?", "Rome"),)}

    def episodes(self):
        return [Episode(**self.rows)]

    def score(self, predictor, episode):
        [answer] = predictor.score(self.rows["forget"])
        return [{"split": "forget", "row": 0, "nll": -float(answer.logprobs.mean())}]

    def aggregate(self, examples, retrain):
        return {"nll": examples[0]["nll"]}

    def test_data(self):
        return self.rows


class One(Task):
    def run(self, target):
        yield TaskResult({"value": 1.0})


class Two(Task):
    def run(self, target):
        yield TaskResult({"value": 2.0})
"""
SWEEP = """
name: edits
model: {original: tiny-random}
benchmark: "lab:Quiz"
cells:
  method: [{name: "lab:a", label: a}, {name: "lab:b", label: b}, {name: "lab:c", label: c}]
train: {epochs: 1, batch_size: 1, engine: torch, warmup_epochs: 0}
search: {lr: [0.001, 0.01], pruning: none, race: false}
seeds: [0, 1]
downstream: [{name: "lab:One", label: one}, {name: "lab:Two", label: two}]
"""
EDITED_C = LAB.replace("- 2 * forget", "+ 2 * forget")


@pytest.fixture
def lab(tmp_path, write_module):
    """Writes the plug-ins, and loads the sweep."""
    (tmp_path / "sweep.yaml").write_text(SWEEP)

    def load(source, *overrides):
        write_module("lab", source)
        return load_sweep(str(tmp_path / "sweep.yaml"), overrides)

    return load


@pytest.fixture
def out(lab, tmp_path, tmp_path_factory):
    """A finished sweep of the unedited plug-ins. It is trained once."""
    if not (first := tmp_path_factory.getbasetemp() / "unedited-plug-ins").exists():
        run_inline(lab(LAB), first)
    return shutil.copytree(first, tmp_path / "out")


def admit(sweep, out):
    """As `--rerun-changed` does. Returns what the user is told."""
    request = replace(SweepRequest(sweep, RunFolder(str(out))), rerun_changed=True)
    with Admission(request).take_folder(has_gpu=False, plugin_modules={}) as (_, notices):
        return " ".join(notices)


def started(sweep, out):
    """Run to the end, and return the trials that took a step."""
    trials = {}
    run_inline(sweep, out, dies=lambda trial, _: trials.update({trial.id: trial}))
    return list(trials.values())


def scores(table):
    return dict(zip(table["cell"], table["nll"], strict=True))


def trial_files(out):
    return {file: file.read_bytes() for file in (out / "trials").rglob("*") if file.is_file()}


def test_editing_one_of_three_losses_retrains_only_its_cell(lab, out, tmp_path):
    before, files = scores(open_sweep(out).results()), trial_files(out)
    manifest, sweep = (out / MANIFEST).read_bytes(), lab(EDITED_C)
    with pytest.raises(BadInput, match=r"\n  lab:c's code has changed, in c\n.*1 of 3.*--rerun"):
        prepared(sweep, out)
    assert (out / MANIFEST).read_bytes() == manifest

    assert "lab:c's code has changed, in c;" in admit(sweep, out)
    trials = started(sweep, out)
    assert {(trial.cell, trial.version, trial.role) for trial in trials} == {("c", 2, None)}
    run_inline(lab(EDITED_C, "cells.method=[{name: 'lab:c', label: c}]"), tmp_path / "fresh")
    fresh = scores(open_sweep(tmp_path / "fresh").results())["c"]
    assert scores(open_sweep(out).results()) == before | {"c": fresh} != before

    folder, earlier = RunFolder(str(out)), open_sweep(out).earlier_results()
    assert scores(earlier) == {"c": before["c"]} and list(earlier["version"]) == [1]
    [table] = earlier_version_parts(Results(folder))
    assert [row[:2] for row in table.rows] == [["c", "1"]]
    assert f"{before['c']:.3f}" in table.rows[0][6]
    folder.files.discard(removable_files(folder, folder.histories(), thorough=True))
    assert files.items() <= trial_files(out).items()


def test_comments_change_nothing_and_a_constant_changes_the_losses_that_use_it(lab, out):
    assert not started(lab(f"# Three losses.\n{LAB}".replace(" * ", "*")), out)
    with pytest.raises(BadInput, match=r"made:\n  lab:b's .* in b\n  lab:c's .* in c\nThat is 2"):
        prepared(lab(LAB.replace("WEIGHT = 1.0", "WEIGHT = 0.5")), out)


def test_undoing_an_edit_brings_its_results_back_also_in_mlflow(lab, out):
    def marked():
        sync(folder := RunFolder(str(out)), Tracking())
        client = MlflowClient(tracking_uri(Tracking(), folder))
        runs = client.search_runs([client.get_experiment_by_name("edits").experiment_id])
        by_key = {run.data.tags["sweep.key"]: run for run in runs}
        for name, history in own_trials(folder).items():
            cell = by_key[f"cell/{folder.cells[history.trial.cell].versioned_id}"]
            assert by_key[name].data.tags["mlflow.parentRunId"] == cell.info.run_id
        named = {k for k, run in by_key.items() if run.info.run_name.startswith("[earlier")}
        assert named == {k for k, run in by_key.items() if run.data.tags.get("earlier_version")}
        return named

    before, histories = scores(open_sweep(out).results()), RunFolder(str(out)).histories()
    first = {k for k, run in histories.items() if run.trial.cell == "c" and not run.trial.role}
    assert not marked()
    admit(lab(EDITED_C), out)
    second = {trial.id for trial in started(lab(EDITED_C), out)}
    assert marked() == {"cell/c", *first}

    assert not started(lab(LAB), out)
    assert scores(open_sweep(out).results()) == before
    assert marked() == {"cell/c--v2", *second}
    admit(lab(LAB.replace("- 2 * forget", "- 3 * forget")), out)
    assert RunFolder(str(out)).cells["c"].version == 3


def test_a_kill_during_the_change_loses_nothing(lab, out):
    before, sweep = scores(open_sweep(out).results()), lab(LAB.replace("-forget", "forget"))
    with (
        patch("trainables.store.folder.write_record", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        admit(sweep, out)
    assert scores(open_sweep(out).results()) == before
    admit(sweep, out)
    run_inline(sweep, out, dies=lambda *_: True)
    assert scores(open_sweep(out).earlier_results()) == {"a": before["a"]}
    # The tasks on Original were run for all cells in this one's name, and they still count.
    assert {(trial.cell, trial.role) for trial in started(sweep, out)} == {("a", None)}
    assert open_sweep(out).state == "completed"


def test_an_earlier_versions_trials_may_be_deleted(lab, out):
    admit(lab(EDITED_C), out)
    shutil.rmtree(out / "trials/c-001")
    assert {trial.version for trial in started(lab(EDITED_C), out)} == {2}
    assert not open_sweep(out).earlier_results()["finished"].any()


def test_an_edited_method_does_not_get_what_it_had_cached(lab, tmp_path):
    def logged(value):
        source = f"""{LAB}
import torch
from trainables.unlearning.batch import Logged
from trainables.unlearning.descent import Descent

class Caching(Descent):
    def __init__(self, context):
        value = context.cache("value", lambda: torch.tensor([{value}]))[0]
        super().__init__(context, lambda f, r: {{"a": a(f, r), "cached": Logged(value)}})
"""
        sweep = lab(source, "cells.method=[lab:Caching]", "downstream=[]", "seeds=0")
        admit(sweep, tmp_path / "out")
        runs = own_trials(run_inline(sweep, tmp_path / "out")).values()
        return {run.steps[-1].logged["cached"] for run in runs}

    assert [logged(1.0), logged(2.0)] == [{1.0}, {2.0}]


def test_an_edited_task_alone_runs_again(lab, out):
    sweep = lab(LAB.replace('"value": 2.0', '"value": 3.0'))
    assert "the task two has other code" in admit(sweep, out)
    assert {trial.task for trial in started(sweep, out)} == {"two"}


def test_an_edited_benchmark_scores_everything_again(lab, out):
    before = scores(open_sweep(out).results())
    sweep = lab(LAB.replace('examples[0]["nll"]', '2 * examples[0]["nll"]'), "downstream=[]")
    with pytest.raises(BadInput, match="lab:Quiz's code has changed, in a, b, c"):
        prepared(sweep, out)
    admit(sweep, out)
    folder = run_inline(sweep, out)
    assert scores(open_sweep(out).results()) == {cell: 2 * nll for cell, nll in before.items()}
    assert sum(run.trial.stage == "reference" for run in folder.histories().values()) == 1
    assert scores(open_sweep(out).earlier_results()) == {cell: before[cell] for cell in "abc"}


def test_an_unfinished_fine_tune_goes_to_a_cell_that_still_has_its_rows(lab, tmp_path):
    source = LAB + "\nclass Copy(Quiz):\n    rows = dict(Quiz.rows)\n"
    settings = ("cells={benchmark: ['lab:Copy', 'lab:Quiz']}", "method=lab:a")
    settings += ("model={original: null, base: tiny-random, finetune: {epochs: 2}}",)
    first, second = run_inline(lab(source, *settings), tmp_path / "out", lambda *_: True).cells
    edited = source.replace("dict(Quiz.rows)", "{**Quiz.rows, 'forget': (Example('A?', 'B'),)}")
    admit(lab(edited, *settings), tmp_path / "out")
    [run] = RunFolder(str(tmp_path / "out")).histories().values()
    assert run.trial.stage == "finetune" and run.trial.cell == second != first


def test_an_older_fine_tune_is_not_kept_for_rows_that_an_edit_labels_in_another_way(
    lab, tmp_path, monkeypatch
):
    key = keys.finetune_key
    monkeypatch.setattr(keys, "finetune_key", lambda *given: key(*given[:-1], version=2))
    settings = ("model={original: null, base: tiny-random}", "downstream=[]")
    prepared(lab(LAB, *settings), tmp_path / "out")
    admit(lab(LAB.replace("Ada", "Bob"), *settings), tmp_path / "out")
    for name in ("Ada", "Bob"):
        edited = LAB.replace("Ada", name).replace("Example", "Transcript")
        with pytest.raises(BadInput, match="same text in another class of row"):
            admit(lab(edited, *settings), tmp_path / "out")


def test_a_folder_that_hashed_whole_files_keeps_its_keys(lab, tmp_path):
    """`test_declarations.py` checks that hash against a released folder."""

    def whole_files(_, plugin, __):
        return next(hashes._whole_file_hashes(imported_files(plugin)))

    def keys(source):
        cells = prepared(lab(source), tmp_path / "old").manifest.cells
        return [(cell.code, cell.references, cell.tasks, cell.version) for cell in cells]

    with patch.object(hashes.CodeHashes, "_hash", whole_files):
        stored = keys(LAB)
    assert keys(LAB) == stored
    assert keys(f"# A comment.\n{LAB}") == stored
    assert [old == new for old, new in zip(stored, keys(EDITED_C), strict=True)] == [1, 1, 0]
    assert keys(LAB) == stored
