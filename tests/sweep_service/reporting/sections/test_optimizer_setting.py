import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.sections.optimizer_setting import optimizer_setting_parts
from tests.support.invented_results import cell, invented, points_by_label
from trainables.store.records import Outcome

SCORES = {0: {1e-5: 0.2, 1e-4: 0.8, 1e-3: 0.1}, 1: {1e-5: 0.3, 1e-4: 0.5}}


def parts(path, scores):
    def script(record, trial, done):
        score = 0.05 if trial.role else scores[record.axes["optimizer.p"]].get(trial.lr)
        return {"metrics": {"agg": score}} if score else Outcome(state="diverged")

    cells = [cell({"optimizer.p": p}, {"optimizer": {"name": "spectral", "p": p}}) for p in scores]
    return list(optimizer_setting_parts(*Results(invented(path, cells, script)).groups))


def test_every_point_averages_the_same_rates(tmp_path):
    averaged, winners = parts(tmp_path, SCORES)
    assert points_by_label(*averaged.panels)["spectral"] == ([0, 1], pytest.approx([0.5, 0.4]))
    assert averaged.note == "Rates: 1e-5, 1e-4."
    assert points_by_label(*winners.panels)["spectral"] == ([0, 1], pytest.approx([0.8, 0.5]))


def test_one_shared_rate_is_not_called_an_average(tmp_path):
    averaged, note, _ = parts(tmp_path, SCORES | {1: {1e-4: 0.5}})
    assert not averaged.panels and "not averaged over rates" in note
