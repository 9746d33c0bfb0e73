"""A plug-in's declared paths in keys and run folders.

`released/` holds a folder of format 3, as that release wrote it before its first trial, with the
plug-in and the rows that it was made from. `two-cells.json` is the manifest of the same sweep
with `cells.benchmark.fluency=[2,3]`.
"""

import shutil
import sys
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.api import open_sweep
from sweep_service.run.frozen_inputs import frozen_inputs
from sweep_service.run.resume import resume_request
from tests.support.sweeps import prepared, run_inline
from trainables.runtime.inputs.copies import InputCopies
from trainables.store.folder import RunFolder

RELEASED = Path(__file__).parent / "released"
SOURCE = (RELEASED / "quiz_lab.txt").read_text()
IMPORT = "from search_spaces.paths import DataPath\n"
DECLARED = SOURCE.replace("from trainables", f"{IMPORT}from trainables").replace(
    'data="questions.txt"', 'data: DataPath = "questions.txt"'
)
WITH_NOTES = DECLARED.replace("notes: str", "notes: DataPath")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Writes the plug-in beside the sweep file and the rows, and loads that sweep."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "old").mkdir()
    shutil.move(tmp_path / "manifest.json", tmp_path / "old")
    shutil.copy(tmp_path / "sweep.yaml", tmp_path / "old")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source, *overrides):
        sys.modules.pop("quiz_lab", None)
        (tmp_path / "quiz_lab.py").write_text(source)
        return load_sweep("sweep.yaml", overrides)

    yield load
    sys.modules.pop("quiz_lab", None)


def keys(folder):
    return [(cell.references, cell.code, cell.data) for cell in folder.manifest.cells]


def test_a_released_folder_resumes_with_its_plug_in_unedited(lab):
    stored = keys(RunFolder("old"))
    with pytest.raises(BadInput, match=r"line \d+: benchmark\.data: .*`data: DataPath`"):
        lab(SOURCE)
    shutil.move("questions.txt", "moved.txt")
    request = resume_request("old", ["benchmark.data=moved.txt"], None)
    assert request.sweep.cells[0].data_paths() == [Path("moved.txt").resolve()]
    assert keys(prepared(request.sweep, "old")) == stored


@pytest.mark.parametrize(
    "source",
    [
        DECLARED,
        WITH_NOTES.replace("data: DataPath = ", "data="),
        WITH_NOTES,
        f"{IMPORT}\n{DECLARED}",
    ],
    ids=["added", "in place of str", "one of each", "with a blank line"],
)
def test_a_released_folder_keeps_its_keys_once_its_paths_are_declared(lab, source):
    stored = keys(RunFolder("old"))
    sweep = lab(source, f"benchmark.data={Path('questions.txt').resolve()}")
    for _ in range(2):  # The second time, the manifest is in today's format.
        assert keys(prepared(sweep, "old")) == stored


def test_any_other_edit_beside_the_declaration_is_refused(lab):
    with pytest.raises(BadInput, match="Quiz's code has changed"):
        prepared(lab(DECLARED.replace("-self.scale", "self.scale")), "old")


def test_an_argument_that_is_no_path_is_keyed_whatever_its_name(lab):
    shutil.copy("questions.txt", "copy.txt")
    axes = "cells={benchmark.fluency: [1, 2], benchmark.data: [questions.txt, copy.txt]}"
    cells = prepared(lab(DECLARED, axes), "new").manifest.cells
    one, one_moved, two, two_moved = (cell.references["original"].scored_by for cell in cells)
    assert one == one_moved != two == two_moved


def test_reference_scores_that_a_release_shared_wrongly_are_flagged_and_not_continued(lab):
    problem = "differ in benchmark.fluency share one scoring"
    assert problem not in " ".join(open_sweep("old").warnings)
    shutil.copy("two-cells.json", "old/manifest.json")
    assert problem in " ".join(open_sweep("old").warnings)
    with pytest.raises(BadInput, match=problem):
        prepared(lab(DECLARED, "cells.benchmark.fluency=[2,3]"), "old")


def test_a_cell_added_to_a_released_folder_gets_its_own_reference_scores(lab):
    cells = prepared(lab(DECLARED, "cells.benchmark.fluency=[2,3]"), "old").manifest.cells
    assert len({cell.references["original"].scored_by for cell in cells}) == 2


@pytest.mark.slow
def test_a_methods_data_cannot_change_once_it_has_trained(lab):
    Path("notes.txt").write_text("first")
    sweep = lab(WITH_NOTES, "method.notes=notes.txt", "search.lr=1e-3")
    run_inline(sweep, "new")
    prepared(sweep, "new")
    Path("notes.txt").write_text("second")
    with pytest.raises(BadInput, match=r"method\.notes have other contents"):
        prepared(sweep, "new")


def test_trials_get_copies_of_declared_paths_only(lab):
    rows = Path("questions.txt").resolve()
    sweep = lab(DECLARED, f"method.notes={rows}")
    folder, text = prepared(sweep, "new"), rows.read_text()
    with frozen_inputs(folder.files, sweep, {}):
        rows.write_text("edited")
        settings = InputCopies.load(folder.files).redirect(folder.manifest.cells[0])
        assert Path(settings.benchmark.data).read_text() == text
        assert settings.method.notes == str(rows)


def test_a_declaration_that_the_source_does_not_show_is_refused(lab):
    aliased = DECLARED.replace("def ascent", "Notes = DataPath\n\n\ndef ascent")
    sweep = lab(aliased.replace("notes: str", "notes: Notes"), "method.notes=questions.txt")
    with pytest.raises(BadInput, match="takes a path as `notes`"):
        prepared(sweep, "new")


def test_a_tasks_key_follows_its_files_and_not_their_place(lab):
    source = f"""{DECLARED}
from trainables.task import Task


class Probe(Task):
    def __init__(self, context, rows: DataPath):
        super().__init__(context)

    def run(self, *_):
        yield
"""

    def key(name, text):
        (rows := Path(name, "rows.txt")).parent.mkdir()
        rows.write_text(text)
        sweep = lab(source, f"downstream=[{{name: 'quiz_lab:Probe', label: probe, rows: {rows}}}]")
        return prepared(sweep, f"{name}-out").manifest.cells[0].tasks["probe"].key

    assert key("a", "same") == key("b", "same") != key("c", "other")
