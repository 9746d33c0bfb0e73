"""A winner that is no better than Original is not shown as a success."""

import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.reporting.sections.winners import winners_table
from tests.support.invented_results import ONE_RATE, cell, grid, invented, marked, parts_of


@pytest.mark.parametrize(
    ("mode", "seeds", "is_no_better"),
    [
        ("max", (0.4, 0.4, 0.4), True),
        ("max", (0.5001, 0.5001, 0.5001), True),
        ("max", (0.55, 0.45, 0.53), True),
        ("max", (0.52, 0.51, 0.53), False),
        ("min", (0.4, 0.4, 0.4), False),
        ("min", (0.52, 0.51, 0.53), True),
    ],
)
def test_a_lead_over_original_must_be_more_than_noise(tmp_path, mode, seeds, is_no_better):
    def script(record, trial, done):
        return {"metrics": {"agg": 0.5 if trial.role else seeds[trial.seed]}}

    results = Results(invented(tmp_path, [cell({"method": "npo"}, ONE_RATE, mode=mode)], script))
    warning = "npo: the winner's agg is no better than Original's."
    assert (warning in merged_warnings(results)) == is_no_better
    assert ("no better than Original" in winners_table(*results.groups).rows[-1]) == is_no_better


@pytest.mark.parametrize(("original", "is_bold"), [(0.8, False), (0.2, True)])
def test_the_least_bad_cell_is_not_bold(tmp_path, original, is_bold):
    def script(record, trial, done):
        level = {"a": 0.3, "b": 0.6}[record.axes["optimizer"]]
        return marked(trial, done, original if trial.role else level)

    folder = invented(tmp_path, grid(ONE_RATE, optimizer=["a", "b"]), script)
    assert bool(parts_of(folder)["Table:winners"].bold) == is_bold
