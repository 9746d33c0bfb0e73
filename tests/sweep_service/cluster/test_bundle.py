import io
import sys
import zipfile

import pytest

from search_spaces.errors import BadInput
from sweep_service.cluster import bundle
from sweep_service.run.admission.admit import Admission
from sweep_service.run.request import SweepRequest, new_request
from sweep_service.run.resume import resume_request
from tests.support.sweeps import small_sweep
from trainables.store.folder import RunFolder

FILES = {
    "my sweep.yaml": "model: {base: tiny-random}\nmethod: lab.losses:mine\nbenchmark: {data: rows}",
    "lab/__init__.py": "",
    "lab/losses.py": "import datasets, torch\ndef mine():\n    from sibling import value",
    "lab/.env": "KEY=1",
    "sibling.py": "value = 1",
    "unrelated.py": "",
    "datasets/large.csv": "",
    "rows/forget10.json": "{}",
}


def packed(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return new_request(str(folder / "my sweep.yaml"), (), str(folder / "out"), None).packed()


def test_what_the_sweep_needs_travels_under_names_that_do_not_depend_on_the_machine(tmp_path):
    here, there = packed(tmp_path / "here"), packed(tmp_path / "there")
    data = here.sweep.cells[0].settings.benchmark.data
    assert set(zipfile.ZipFile(io.BytesIO(here.bundle_zip)).namelist()) == {
        *("lab/__init__.py", "lab/losses.py", "sibling.py"),
        f"{data}/forget10.json",
    }
    assert here.sweep == there.sweep and bundle.local_paths(here.sweep) == set()


def test_large_data_stays_and_a_large_plug_in_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_CARRIED_BYTES", 100)
    monkeypatch.setitem(FILES, "rows/forget10.json", " " * 101)
    assert bundle.local_paths(packed(tmp_path).sweep) == {str(tmp_path / "rows")}
    monkeypatch.setitem(FILES, "sibling.py", " " * 101)
    with pytest.raises(BadInput, match=r"sibling\.py is over 100 bytes"):
        packed(tmp_path)


def test_a_plug_ins_data_travels_only_if_it_is_declared(tmp_path, monkeypatch):
    sweep = "model: {base: tiny-random}\nbenchmark: {name: 'lab.losses:Quiz', data: %s}"
    monkeypatch.setitem(FILES, "my sweep.yaml", sweep % (tmp_path / "rows"))
    monkeypatch.setitem(FILES, "lab/losses.py", "class Quiz:\n    data: DataPath")
    request = packed(tmp_path)
    data = request.sweep.cells[0].settings.benchmark.data
    assert f"{data}/forget10.json" in zipfile.ZipFile(io.BytesIO(request.bundle_zip)).namelist()
    monkeypatch.setitem(FILES, "lab/losses.py", "class Quiz:\n    data: str")
    with pytest.raises(BadInput, match="`data: DataPath`"):
        packed(tmp_path)


def test_undeclared_rows_on_an_axis_are_not_left_behind_unless_they_are_large(
    tmp_path, monkeypatch
):
    sweep = "model: {base: tiny-random}\nbenchmark: lab:Quiz\ncells: {benchmark.forget: [%s]}"
    monkeypatch.setitem(FILES, "my sweep.yaml", sweep % (tmp_path / "rows"))
    with pytest.raises(BadInput, match="`forget: DataPath`"):
        packed(tmp_path)
    monkeypatch.setattr(bundle, "MAX_CARRIED_BYTES", 1)
    monkeypatch.setitem(FILES, "lab/losses.py", "")
    assert packed(tmp_path).sweep.cells[0].settings.benchmark.forget == str(tmp_path / "rows")


@pytest.mark.slow
def test_resuming_adds_a_new_task_and_its_data_and_keeps_the_rest(tmp_path, monkeypatch):
    sweep = small_sweep("cells.method=[{name: 'carried_loss:mine'}]")
    (tmp_path / "carried_loss.py").write_text(loss := "def mine(forget, retain): ...")
    folder = RunFolder(str(tmp_path / "out"))
    request = SweepRequest(sweep, folder, plugin_folders=(str(tmp_path),)).packed()
    monkeypatch.syspath_prepend(tmp_path)
    with Admission(request).take_folder(False, {}):
        sys.modules.pop("carried_loss")

    (tmp_path / "carried_loss.py").write_text("edited = True")
    (tmp_path / "quiz.txt").write_text("Who?")
    (tmp_path / "new_task.py").write_text(
        "from search_spaces.paths import DataPath\n"
        "class Quiz:\n    def __init__(self, context, rows: DataPath): ..."
    )
    monkeypatch.chdir(tmp_path)
    task = "downstream=[{name: 'new_task:Quiz', rows: quiz.txt}]"
    resumed = resume_request(folder.files.url, [task], None)
    carried = zipfile.ZipFile(io.BytesIO(resumed.bundle_zip))
    rows = resumed.sweep.cells[0].settings.tasks["new_task:Quiz"].arguments["rows"]
    assert set(carried.namelist()) == {"carried_loss.py", "new_task.py", rows}
    assert (carried.read("carried_loss.py"), carried.read(rows)) == (loss.encode(), b"Who?")
