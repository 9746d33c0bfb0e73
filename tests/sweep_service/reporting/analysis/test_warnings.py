import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings, unmerged_warnings
from tests.support.invented_results import (
    ONE_RATE,
    cell,
    grid,
    invented,
    script_with,
    with_earlier_trial,
)
from trainables.store.records import Outcome


def test_a_sound_sweep_has_no_warning(tmp_path):
    record = cell({"method": "npo"}, metric="validation_agg", chosen_on_validation=True)
    script = script_with(lambda _, t, done: {"metrics": {"validation_agg": float(t.lr == 1e-4)}})
    assert merged_warnings(Results(invented(tmp_path, [record], script))) == []


def test_each_warning_is_given_once_with_the_cells_that_it_concerns(tmp_path):
    cells = [
        cell({"method": "edge"}, {"search": {"lr": [1e-6, 1e-5], "pruning": "none"}}),
        cell({"method": "lonely"}, {"seeds": [0]}, reduced=("few rows",)),
        cell({"method": "broken"}, cautions=("two rows are in both sets",)),
        cell({"method": "reader"}),
    ]

    def fields(record, trial, done):
        if record.title == "broken" and trial.lr == 1e-3:
            return Outcome(state="failed", cause="bad_input", reason="no such file")
        dropped = record.title == "reader" and trial.seed == 1 and done == 1
        return {"exhibits": {"dropped_context": [{"dropped_rows": 3}]}} if dropped else {}

    notes = merged_warnings(Results(invented(tmp_path, cells, script_with(fields))))
    expected = [
        "edge: the winning rate is the highest tried",
        "lonely: a single seed",
        "lonely: reduced scores, not comparable with published ones (few rows)",
        "broken: 1 of its trials failed",
        "failed: no such file",
        "broken: two rows are in both sets",
        "reader: rows that did not fit in its context were dropped",
        "Every cell: the rate was chosen on the rows that it is scored on",
    ]
    assert [sum(fragment in note for note in notes) for fragment in expected] == [1] * len(notes)


def test_failures_that_are_not_listed_are_counted(tmp_path):
    failure = Outcome(state="failed", cause="bad_input", reason="lost")
    script = script_with(lambda _, trial, done: {} if trial.role else failure)
    notes = unmerged_warnings(Results(invented(tmp_path, grid(method="abcd"), script)))
    assert sum(note.endswith("failed: lost") for note in notes) == 10
    assert sum(note.startswith("2 more failed") for note in notes) == 1


def test_a_point_that_was_drawn_twice_does_not_tie_with_itself(tmp_path):
    record = cell({"method": "npo"}, {"search": {"lr": [1e-5, 1e-4], "pruning": "none"}})
    (result,) = with_earlier_trial(invented(tmp_path, [record]), 1e-4).cells
    assert result.warnings == [
        "the winning rate is the highest tried; a better one may lie beyond it"
    ]


@pytest.mark.parametrize(("other_rows", "warned"), [("a", False), ("b", True)])
def test_one_retrain_for_different_rows_is_warned_of(tmp_path, other_rows, warned):
    rows = {"one": "a", "two": other_rows}
    cells = [cell({"split": k}, ONE_RATE, data={"episodes": v}) for k, v in rows.items()]
    notes = merged_warnings(Results(invented(tmp_path, cells, steps=0)))
    assert any("retrain is the Retrain of cells that train on" in note for note in notes) == warned
