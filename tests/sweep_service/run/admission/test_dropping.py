import shutil
from dataclasses import replace

import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.run.admission.admit import Admission
from sweep_service.run.resume import resume_request
from tests.support.commands import invoke
from tests.support.sweeps import prepared, run_inline, run_trials, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow
BOTH = ("cells.method=[grad_diff,npo]", "downstream={relearning: {epochs: 1, share: 0.5}}")
FIRST, SECOND = "grad_diff × adamw", "npo × adamw"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return run_inline(small_sweep(*BOTH), tmp_path_factory.mktemp("both"))


@pytest.fixture
def copy(both, tmp_path):
    return shutil.copytree(both.files.url, tmp_path / "copy")


def resumed(path, *overrides, drop_cells=True):
    """The ids of the trials that ran, and the folder as a new reader finds it."""
    request = replace(resume_request(str(path), overrides, None), drop_cells=drop_cells)
    ran = set()
    with Admission(request).take_folder(False, {}):
        run_trials(request.folder, dies=lambda trial, _: ran.add(trial.id))
    return ran, RunFolder(str(path))


def table(folder):
    results = Results(folder)
    rows = {r.cell.title: (r.metrics, len(results.tasks_of(r))) for r in results.cells}
    return rows, results.groups[0].references, results.outcome


# One of the two began the references, and their tasks.
@pytest.mark.parametrize(
    ("method", "kept", "gone"), [("npo", SECOND, FIRST), ("grad_diff", FIRST, SECOND)]
)
def test_a_dropped_cell_leaves_the_others_as_they_were_and_comes_back(
    both, copy, method, kept, gone
):
    rows, references, _ = before = table(both)
    ran, folder = resumed(copy, f"cells.method=[{method}]")
    assert not ran and table(folder) == ({kept: rows[kept]}, references, "completed")
    assert f"Dropped from the sweep, and not shown: {gone}." in merged_warnings(Results(folder))
    for command in ("status", "gc"):
        assert invoke(command, copy).exit_code == 0
    assert folder.files.sizes("trials").keys() >= both.files.sizes("trials").keys()
    ran, folder = resumed(copy, BOTH[0], drop_cells=False)
    assert not ran and table(folder) == before and not folder.manifest.dropped_cells


def test_an_unfinished_reference_of_a_dropped_cell_goes_on_for_the_others(both, tmp_path):
    folder = run_trials(prepared(small_sweep(*BOTH), tmp_path), dies=lambda *_: True)
    [begun] = folder.histories().values()
    [other] = (cell for cell in folder.manifest.cells if cell.id != begun.trial.cell)
    _, folder = resumed(tmp_path, f"cells.method=[{other.axes['method']}]")
    assert table(folder)[0] == {other.title: table(both)[0][other.title]}


def test_a_dropped_cells_trials_may_be_deleted(copy):
    _, folder = resumed(copy, "cells.method=[npo]")
    [trial] = (copy / "trials").glob(f"{folder.manifest.dropped_cells[0].id}-*")
    shutil.rmtree(trial)
    assert table(RunFolder(str(copy)))[2] == "completed"
    assert resumed(copy, BOTH[0])[0] == {trial.name}


def test_nothing_is_dropped_unasked_and_no_results_go_to_a_changed_cell(copy):
    manifest = (copy / "manifest.json").read_bytes()
    with pytest.raises(BadInput, match="Add --drop-cells"):
        resumed(copy, "cells.method=[npo]", drop_cells=False)
    with pytest.raises(BadInput, match="every cell"):
        resumed(copy, "cells.method=[simnpo]")
    assert (copy / "manifest.json").read_bytes() == manifest
    resumed(copy, "cells.method=[grad_diff]")
    with pytest.raises(BadInput, match=r"method\.beta"):
        resumed(copy, BOTH[0], "per_cell=[{when: {method: npo}, set: {method.beta: 0.7}}]")
