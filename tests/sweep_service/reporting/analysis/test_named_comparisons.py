"""Any two cells can be compared, and each table's intervals allow for all of its comparisons."""

import json

import numpy as np
import pytest
from scipy import stats

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import Report
from sweep_service.reporting.analysis.differences import compare_across, compare_named
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.render import pages
from tests.support.commands import invoke
from tests.support.invented_results import ONE_RATE, grid, invented, parts_of

SCORES = {
    "npo × adamw": (0.50, 0.52, 0.49),
    "npo × soap": (0.60, 0.61, 0.63),
    "npo × muon": (0.45, 0.44, 0.47),
    "rmu × adamw": (0.30, 0.33, 0.31),
    "rmu × soap": (0.40, 0.38, 0.41),
    "rmu × muon": (0.35, 0.37, 0.34),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def script(record, trial, done):
        return {"metrics": {"agg": 0.1 if trial.role else SCORES[record.title][trial.seed]}}

    axes = {"method": ["npo", "rmu"], "optimizer": ["adamw", "soap", "muon"]}
    return invented(tmp_path_factory.mktemp("grid"), grid(ONE_RATE, {"total": 1}, **axes), script)


def gaps_of(comparisons):
    return {
        (a.result.cell.title, b.result.cell.title): gap
        for c in comparisons
        for a, b, gap in c.pairs
    }


def named(folder, *entries):
    return gaps_of(compare_named(folder, *Results(folder).groups, Report(compare=entries).compare))


def test_methods_are_compared_without_being_asked_for(folder):
    gaps = gaps_of(compare_across(folder, *Results(folder).groups))
    gap = gaps["npo × adamw", "rmu × adamw"]
    test = stats.ttest_rel(SCORES["npo × adamw"], SCORES["rmu × adamw"])
    assert len(gaps) == 15 and gap.t == pytest.approx(tuple(test.confidence_interval()))
    assert "allows for 15 comparisons" in parts_of(folder)["Table:all_differences"].note


@pytest.mark.parametrize(
    ("more", "count"),
    [([], 3), ([{"along": "optimizer"}], 9), ([{"against": {"method": "rmu"}}], 3)],
)
def test_the_adjustment_counts_each_named_pair_once(folder, more, count):
    gaps = named(folder, {"along": "method"}, *more)
    by_seed = np.subtract(SCORES["npo × soap"], SCORES["rmu × soap"])
    margin = stats.t.ppf(1 - 0.025 / count, 2) * stats.sem(by_seed)
    assert len(gaps) == count
    expected = by_seed.mean() - margin, by_seed.mean() + margin
    assert gaps["npo × soap", "rmu × soap"].adjusted == pytest.approx(expected)


def test_a_baseline_is_subtracted_whether_it_is_better_or_worse(folder):
    gaps = named(folder, {"against": {"method": "npo", "optimizer": "adamw"}})
    means = {title: np.mean(scores) for title, scores in SCORES.items()}
    base = means.pop("npo × adamw")
    assert {pair: gap.mean for pair, gap in gaps.items()} == pytest.approx(
        {(title, "npo × adamw"): mean - base for title, mean in means.items()}
    )
    assert gaps["rmu × adamw", "npo × adamw"].sign == -1


def test_a_baseline_on_one_axis_is_the_cell_that_is_alike_on_the_others(folder):
    assert set(named(folder, {"against": {"optimizer": "adamw"}})) == {
        (f"{method} × {other}", f"{method} × adamw")
        for method in ("npo", "rmu")
        for other in ("soap", "muon")
    }


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{along: methd}", "did you mean 'method'"),
        ("{against: {optimizer: adam}}", "did you mean 'adamw'"),
        ("{along: method, against: {method: npo}}", "give either"),
    ],
)
def test_a_comparison_that_names_no_cell_is_refused(entry, message):
    with pytest.raises(BadInput, match=message):
        load_sweep("smoke", [f"report.compare=[{entry}]"])


@pytest.mark.slow
def test_they_can_be_named_after_the_sweep(folder, monkeypatch):
    monkeypatch.setattr(pages, "draw_chart", lambda chart: {"png": b"\x89PNG" + bytes(20)})
    printed = invoke("report", folder.files.url, "report.compare.along=method", "--json")
    assert len(json.loads(printed.stdout)["named_differences"]) == 3
    assert b"soap | rmu | 3 | +0.2167 |" in folder.files.read("report/tables/named_differences.md")
    assert invoke("report", folder.files.url, "report.compare.along=seed").exit_code == 2
