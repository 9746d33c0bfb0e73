"""Earlier reports had `learning_rates.png` beside report.md, which must not outlive them."""

import pytest

from sweep_service.reporting.report_files import list_report_files, replace_report
from sweep_service.tracking.report_artifacts import refresh_report_copies
from tests.support.invented_results import ONE_RATE, cell, invented
from trainables.store.folder import RunFolder

CURRENT = {"report.md": b"new", "report.json": b"{}", "figures/learning_rates.png": b"new"}


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_indexed_copy_goes_unless_the_user_has_edited_it(tmp_path, is_edited):
    folder, copy = RunFolder(str(tmp_path)), tmp_path / "report/learning_rates.png"
    replace_report(folder, {"figures/learning_rates.png": b"old", "learning_rates.png": b"old"})
    if is_edited:
        copy.write_bytes(b"mine")
    replace_report(folder, CURRENT)
    assert (copy.exists(), list_report_files(folder)) == (is_edited, sorted(CURRENT))


def test_the_figure_of_format_1_goes_and_a_users_of_a_like_name_stays(tmp_path):
    report = tmp_path / "report"
    report.mkdir()
    (report / "report.md").write_text("![Score against learning rate](learning_rates.png)")
    for name in ("report.json", "learning_rates.png", "learning_rates_mine.png"):
        (report / name).write_text("old")
    replace_report(RunFolder(str(tmp_path)), CURRENT)
    assert [path.name for path in report.glob("*.png")] == ["learning_rates_mine.png"]


def test_mlflows_copy_loses_it_too(tmp_path):
    folder = invented(tmp_path, [cell({}, ONE_RATE)], steps=0)
    page, artifacts = folder.manifest.id.encode(), tmp_path / "artifacts/run/artifacts"
    (artifacts / "report").mkdir(parents=True)
    for name in ("report/report.html", "report/learning_rates.png", "notes.txt"):
        (artifacts / name).write_bytes(page)
    replace_report(folder, CURRENT | {"report.html": page})
    refresh_report_copies(folder)
    files = {str(path.relative_to(artifacts)) for path in artifacts.rglob("*.*")}
    assert files == {"notes.txt", *(f"report/{name}" for name in (*CURRENT, "report.html"))}
