"""What a decision and `sweep status` read does not grow with the cell."""

import json

import pytest
from click.testing import CliRunner

from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.live.status import status_document
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.landscapes import HIGH, LOW, bump, doublings, searched
from tests.support.scripted_trials import cell_of, drive, folder_of
from trainables.store.files.local import LocalFiles
from trainables.store.layout import SUMMARIES


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["peak", "grid"])
def test_a_large_cell_is_judged_on_a_sample_and_keeps_its_peak(sampler, monkeypatch):
    sizes, build = [], CommonCurve.__init__

    def counted(self, curves):
        sizes.append(len(curves))
        build(self, curves)

    monkeypatch.setattr(CommonCurve, "__init__", counted)
    result = searched(lambda x, seed: bump(3.3)(x), total=3, trials=600, sampler=sampler)
    assert doublings(result.lr) == pytest.approx(3.3, abs=0.05)
    # Only the decisions after the last rate has started read them all.
    assert sum(size > 300 for size in sizes) < 0.05 * len(sizes)


@pytest.fixture
def large(tmp_path):
    record = cell_of(3, lr={"low": LOW, "high": HIGH}, trials=130, settings={"seeds": [0, 1]})

    def score(lr, done, trial):
        x = doublings(lr * done / 3)
        return bump(3.3)(x) * (not trial.seed or x < 3.2)

    return folder_of(tmp_path, record), score


def printed_status(folder):
    return json.loads(CliRunner().invoke(main, ["status", folder.files.url, "--json"]).stdout)


@pytest.mark.slow
def test_status_reads_summaries_and_says_what_the_records_say(large, monkeypatch):
    folder, score = large
    for reports in (120, 60, 30, 10**6):
        drive(SweepState(folder), score, reports=reports)
        assert printed_status(folder) == status_document(Results(folder), live=False)
    expected, opened, read = printed_status(folder), set(), LocalFiles.read
    assert expected["state"] == "completed"

    monkeypatch.setattr(LocalFiles, "read", lambda self, path: opened.add(path) or read(self, path))
    printed_status(folder)
    assert len({path.split("/")[1] for path in opened if path.startswith("trials/")}) < 40

    folder.files.write(f"{SUMMARIES}/000000.json", "{")
    assert printed_status(folder) == expected
