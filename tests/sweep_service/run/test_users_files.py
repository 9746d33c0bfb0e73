"""What a user keeps in a run folder stays, and a user's folder never becomes one."""

import base64
import os
import shutil
import stat

import pytest
import torch
from click.testing import CliRunner

from search_spaces.errors import BadInput
from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report_files import list_report_files, replace_report
from sweep_service.run.admission.checks import check_folder
from tests.support.sweeps import small_sweep
from trainables.runtime.tensor_files import save_tensors
from trainables.store.folder import RunFolder
from trainables.store.lease import hold_lease

pytestmark = pytest.mark.slow

THEIRS = ("notes.txt", ".gitignore", "plot.json", "mine.safetensors", "weights.safetensors.bak")


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def test_gc_and_a_drivers_tidying_leave_a_users_files_and_links(finished, tmp_path):
    run = shutil.copytree(finished.files.url, tmp_path / "run")
    plant(tmp_path, ["outside/weights.safetensors"])
    folder = RunFolder(str(run))
    loser = next(
        n
        for n, history in folder.histories().items()
        if history.trial.runs_method and not folder.files.exists(folder.trial(n).weights)
    )
    made = ("snapshots", "commits", "checkpoints/000001-1")
    for name in ("leases", "trials/mine", *(f"trials/{loser}/{each}" for each in made)):
        (run / name).mkdir(parents=True, exist_ok=True)
    theirs = [run / "trials/mine/weights.safetensors", run / folder.trial(loser).weights]
    theirs[0].write_text("mine")
    theirs[1].symlink_to(tmp_path / "outside/weights.safetensors")
    for place in [run, *filter(os.path.isdir, run.rglob("*"))]:
        plant(place, THEIRS)
        (place / "link").symlink_to(tmp_path / "outside")
        (place / "dangling").symlink_to(tmp_path / "gone")
        theirs += [place / name for name in (*THEIRS, "link", "dangling")]

    assert CliRunner().invoke(main, ["gc", str(run)]).exit_code == 0
    assert not list(run.glob("cache/?" + "?" * 19 + ".safetensors"))
    folder.trial(loser).drop_weights()
    folder.trial(loser).drop_checkpoints()
    assert all(map(os.path.lexists, [*theirs, tmp_path / "outside/weights.safetensors"]))
    assert [result.metrics for result in Results(folder).cells] == [
        e.metrics for e in Results(finished).cells
    ]


def test_a_report_removes_what_the_last_one_wrote_and_nothing_else(tmp_path):
    folder, report = RunFolder(str(tmp_path)), tmp_path / "report"
    replace_report(folder, dict.fromkeys(["tables/a.csv", "tables/b.csv", "tables/c.csv"], b"1"))
    plant(report, ["tables/b.csv", "tables/d.csv", "figures/e.png"])
    replace_report(folder, {"tables/c.csv": b"2"})
    left = {file.name: file.read_text() for file in report.glob("*/*")}
    assert left == {"b.csv": "mine", "c.csv": "2", "d.csv": "mine", "e.png": "mine"}
    assert list_report_files(folder) == ["tables/c.csv"]
    with pytest.raises(BadInput, match=r"d\.csv is not the report's own"):
        replace_report(folder, {"tables/d.csv": b"3"})
    assert (report / "tables/d.csv").read_text() == "mine"


def test_a_report_without_a_list_is_known_by_its_pages(tmp_path):
    folder, report = RunFolder(str(tmp_path)), tmp_path / "report"
    theirs = [f"tables/mine.{e}" for e in ("md", "tex", "csv")] + ["figures/a.png", "figures/a.pdf"]
    plant(report, theirs)
    for name in ("shown", "linked", "generations"):
        for ending in ("md", "tex", "csv"):
            (report / f"tables/{name}.{ending}").write_text(f"| {name} |\n")
    for name in (
        "learning_rates_2.png",
        "figures/learning_rates_2.png",
        "figures/learning_rates_2.pdf",
        "figures/a.png",
    ):
        (report / name).write_bytes(b"image")
    (report / "report.md").write_text(
        "| shown |\n\n[All](tables/linked.md) ![](figures/learning_rates_2.png)"
    )
    (report / "report.html").write_bytes(base64.b64encode(b"image"))
    replace_report(folder, {"report.md": b"", "report.html": b""})
    ours = ("report.md", "report.html", ".written.json")
    assert set(folder.files.sizes()) == {f"report/{name}" for name in (*theirs, *ours)}


@pytest.mark.parametrize(
    ("earlier", "name"),
    [([], "report.md"), (["report.json", "tables/a.md", "tables/a.csv"], "tables/b.csv")],
)
def test_the_first_report_with_a_list_overwrites_no_users_file(tmp_path, earlier, name):
    folder, report = RunFolder(str(tmp_path)), tmp_path / "report"
    plant(report, [*earlier, name])
    contents = dict.fromkeys([*earlier, name], b"new")
    with pytest.raises(BadInput, match=f"{name} is not the report's own"):
        replace_report(folder, contents)
    assert (report / name).read_text() == "mine"
    (report / name).rename(report / "kept")
    replace_report(folder, contents)
    assert list_report_files(folder) == sorted(contents)


def test_an_old_report_that_has_lost_a_figure_is_written_again(tmp_path):
    folder, report = RunFolder(str(tmp_path)), tmp_path / "report"
    plant(report, ["report.html", "figures/a.pdf"])
    (report / "report.md").write_text("![](figures/a.png)")
    replace_report(folder, {"figures/a.pdf": b"new"})
    assert (report / "figures/a.pdf").read_text() == "new"


@pytest.mark.parametrize(
    "names",
    [
        ["thesis.tex"],
        ["data/rows.csv"],
        ["leases/flat.pdf"],
        ["leases/flat.pdf", "sweep.yaml"],
        ["leases/000001.json", "report/mine.md"],
    ],
)
def test_a_users_folder_is_not_taken_over(tmp_path, names):
    plant(tmp_path, names)
    with pytest.raises(BadInput, match="of its own; choose another --out"):
        check_folder(RunFolder(str(tmp_path)), small_sweep())


def test_a_new_folder_may_hold_logs_hidden_files_and_the_drivers_own_lease(tmp_path):
    plant(tmp_path, ["run.log", "nohup.out", ".gitkeep"])
    (tmp_path / "empty").mkdir()
    folder = RunFolder(str(tmp_path))
    check_folder(folder, small_sweep())
    with hold_lease(folder.files):
        check_folder(folder, small_sweep())


def test_trials_without_their_manifest_are_not_adopted(finished, tmp_path):
    run = shutil.copytree(finished.files.url, tmp_path / "run")
    (run / "manifest.json").unlink()
    plant(run, ["leases/000001.json"])
    with pytest.raises(BadInput, match=r"manifest\.json is missing"):
        check_folder(RunFolder(str(run)), small_sweep())


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_weights_get_the_users_umask(tmp_path, umask, mode):
    files, earlier = RunFolder(str(tmp_path)).files, os.umask(umask)
    try:
        save_tensors(files, "weights.safetensors", {"w": torch.ones(1)})
        with files.staging("model") as draft:
            draft.mkdir()
            (draft / "model.safetensors").touch(0o600)
    finally:
        os.umask(earlier)
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.rglob("*.safetensors")] == [
        mode
    ] * 2
