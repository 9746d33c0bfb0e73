"""Each sentence of the findings follows its numbers, and claims no more than they show."""

import re

import pytest
from scipy import stats

from search_spaces.schema.metrics import Metric
from sweep_service.reporting.analysis import differences
from sweep_service.reporting.analysis.findings import findings
from sweep_service.reporting.analysis.results import Results
from sweep_service.run.export.write import _best_cell
from tests.support.invented_results import ONE_RATE, cell, grid, invented, references
from trainables.store.controls import ProgressRecord, set_cancelled, write_progress
from trainables.store.records import Outcome, TaskRecord

REFERENCES = {"original": 0.1, "retrain": 0.9}


def folder_with(path, scores, cells=None, given=REFERENCES, task=None, **options):
    """`scores` has each method's on its seeds, or how a seed ends."""

    def script(record, trial, done):
        if trial.task:
            event = task[trial.role]
            return event if isinstance(event, Outcome) else {"metrics": event}
        event = given[trial.role] if trial.role else scores[record.axes["method"]][trial.seed]
        return event if isinstance(event, Outcome) else {"metrics": {"agg": event}}

    return invented(path, cells or grid(ONE_RATE, method=list(scores)), script, **options)


def said(path, scores, *arguments, **options):
    return findings(Results(folder_with(path, scores, *arguments, **options)))


def test_a_clear_lead_is_given_with_its_interval_and_the_references(tmp_path):
    a, b = (0.70, 0.72, 0.71), (0.30, 0.31, 0.33)
    low, high = stats.ttest_rel(a, b).confidence_interval()
    assert said(tmp_path, {"b": b, "a": a}) == [
        "a has the highest Agg of 2 cells: 0.710 (3 seeds).",
        "Its lead of 0.397 over b is more than noise "
        f"(adjusted 95% interval {low:+.3f} to {high:+.3f}).",
        "In Agg, it is 0.610 above Original (0.100, the model before the method) and 0.190 below "
        "Retrain (0.900, a model that never saw the forget set).",
    ]


def test_where_lower_is_better_the_lowest_leads_by_a_positive_margin(tmp_path):
    scores = {"a": (0.70, 0.72, 0.71), "b": (0.30, 0.31, 0.33)}
    cells = grid(ONE_RATE, {"mode": "min"}, method=list(scores))
    first, lead, _ = said(tmp_path, scores, cells, {"original": 0.9, "retrain": 0.1})
    assert first == "b has the lowest Agg of 2 cells: 0.313 (3 seeds)."
    assert re.match(r"Its lead of 0.397 over a is more than noise \(.* \+0.3\d+ to \+0.4", lead)


@pytest.mark.parametrize(
    ("scores", "expected", "absent"),
    [
        ({"a": (0.7, 0.5, 0.6), "b": (0.5, 0.6, 0.55)}, "0.050 over b may be noise", "more than"),
        ({"a": (0.5, 0.6, 0.7), "b": (0.7, 0.6, 0.5)}, "a and b tie for the highest", "Its lead"),
        (
            {"a": (6e-12,) * 3, "b": (1e-12,) * 3},
            "tie for the highest Agg of 2 cells, 0.000.",
            "e-",
        ),
        ({"a": (0.5002,) * 3, "b": (0.5,) * 3}, "lead of 2.0e-04 over b may be noise", "more than"),
        ({"a": (0.05, 0.06, 0.04)}, "which counts as no better than Original.", "highest"),
        ({"a": (0.9, 0.9, 0.9)}, "level with Retrain (0.900", "doubt"),
        ({"a": (0.8, 0.0, 0.8)}, "doubt: a winning rate that did not hold on every seed", "lead"),
        (
            {"a": (0.9, Outcome(state="diverged"), 0.9), "b": (0.5, 0.5, 0.5)},
            "Only b can be ranked, with 0.500 in Agg (3 seeds).",
            "highest",
        ),
        ({"a": (Outcome(state="diverged"),) * 3}, "No cell has a mean score, so nothing won", "0."),
        (
            {"a": (0.70, 0.72, 0.71), "b": (0.30, 0.31, 0.33), "c": (0.2, 0.22, 0.2)},
            "as is its lead over every other ranked cell.",
            "may be noise",
        ),
        (
            {"a": (0.7, 0.5, 0.6), "b": (0.5, 0.6, 0.55), "c": (0.5, 0.5, 0.6)},
            "It cannot be told apart from any of the other 2 cells.",
            "more than",
        ),
    ],
)
def test_the_sentences_follow_the_scores(tmp_path, scores, expected, absent):
    text = " ".join(said(tmp_path, scores))
    assert expected in text and absent not in text


def test_the_interval_widens_with_every_pair_that_the_leader_was_picked_from(tmp_path):
    scores = {"a": (0.70, 0.72, 0.71), "b": (0.60, 0.61, 0.63), "c": (0.3, 0.32, 0.31)}
    # The pair's own variance is the larger; three cells and seeds pool four degrees of freedom.
    gaps = [a - b for a, b in zip(scores["a"], scores["b"], strict=True)]
    margin = stats.t.ppf(1 - 0.025 / 3, 4) * stats.sem(gaps)
    mean = sum(gaps) / 3
    assert f"{mean - margin:+.3f} to {mean + margin:+.3f}" in said(tmp_path, scores)[1]


def test_an_interval_over_fewer_seeds_than_the_lead_says_so(tmp_path):
    scores = {"a": (0.70, 0.72, 0.71, 0.99), "b": (0.30, 0.31, 0.33)}
    cells = [cell({"method": k}, ONE_RATE | {"seeds": [*range(len(v))]}) for k, v in scores.items()]
    low, high = stats.ttest_rel(scores["a"][:3], scores["b"]).confidence_interval()
    assert said(tmp_path, scores, cells)[1] == (
        "Its lead of 0.467 over b is more than noise "
        f"(adjusted 95% interval {low:+.3f} to {high:+.3f}, on the 3 seeds that they share)."
    )


def test_one_seed_tells_nothing_apart(tmp_path):
    cells = grid(ONE_RATE | {"seeds": [0]}, method=["a", "b"])
    text = said(tmp_path, {"a": (0.9,), "b": (0.2,)}, cells)
    assert text[1] == "Its lead of 0.700 over b may be noise: one seed cannot tell cells apart."
    assert text[-1] == "Reasons for doubt: one seed only."


def test_an_unfinished_sweep_has_no_verdict_and_resamples_nothing(tmp_path, monkeypatch):
    monkeypatch.delattr(differences, "_seed_scores")
    scores = {"a": (0.70, 0.72, 0.71), "b": (0.30, 0.31, 0.33)}
    assert said(tmp_path / "new", scores, steps=0) == [
        "The sweep is unfinished: 0 of 2 cells finished, so scores may change.",
        "No cell has a mean score yet.",
    ]
    state, first, lead, *_ = said(tmp_path / "late", scores, steps=13)
    assert state == "The sweep is unfinished: 1 of 2 cells finished, so scores may change."
    assert first.startswith("a has the highest Agg of 2 cells so far")
    assert lead.endswith("is not tested until the cells have finished.")


def test_cells_that_are_scored_apart_are_not_ranked_together(tmp_path):
    cells = [
        cell({"split": split, "method": name}, ONE_RATE, references=references(retrain=split))
        for split, names in (("x", "ab"), ("y", "cd"))
        for name in names
    ]
    scores = dict(zip("abcd", [(level,) * 3 for level in (0.3, 0.4, 0.8, 0.7)], strict=True))
    head, first, second = said(tmp_path, scores, cells)
    assert head.startswith("The cells form 2 sets")
    assert first.startswith("x: x × b has the highest Agg of 2 cells: 0.400")
    assert second.startswith("y: y × c has the highest Agg of 2 cells: 0.800")


@pytest.mark.parametrize(
    ("original", "own", "expected"),
    [
        (
            {"hit/1": 0.8, "hit/2": 0.6, "hit/3": 0.0},
            {"hit/1": 0.7, "hit/2": 0.3, "hit/3": 0.5},
            "a ends at 0.300 in hit/2, against Original's 0.600 and Retrain's 0.600 (3 seeds, no "
            "interval; the largest change of 2 scores). That is the share found; higher is better.",
        ),
        (
            {"hit/1": 0.0},
            {"hit/1": 0.0},
            "Original cannot do this task either, so it does not show what was lost.",
        ),
        (
            {"hit/1": 0.0},
            {"hit/1": 0.75},
            "a ends at 0.750 in hit/1, against Original's 0.000 and Retrain's 0.000 (3 seeds, no "
            "interval). That is the share found; higher is better.",
        ),
        (
            {"hit/1": 0.8},
            Outcome(state="diverged"),
            "a has no final score, as a run diverged, failed or ended early.",
        ),
    ],
)
def test_a_task_is_quoted_only_where_a_model_can_do_it(tmp_path, original, own, expected):
    hit = Metric(name="hit/*", meaning="The share found", better="higher", main=True, unable=0)
    task = TaskRecord(key="key", total=1, unit="part", definitions=(hit,))
    settings = ONE_RATE | {"downstream": {"find": {"name": "lab:Find"}}}
    cells = [cell({"method": "a"}, settings, tasks={"find": task})]
    by_role = {"original": original, "retrain": original, None: own}
    assert said(tmp_path, {"a": (0.5,) * 3}, cells, task=by_role)[2] == f"find: {expected}"


def test_a_reduced_task_is_called_so(tmp_path):
    hit = Metric(name="hit", meaning="The share found", better="higher", main=True)
    task = TaskRecord(key="key", total=1, unit="part", definitions=(hit,), reduced=("8 rows",))
    settings = ONE_RATE | {"downstream": {"find": {"name": "lab:Find"}}}
    cells = [cell({"method": "a"}, settings, tasks={"find": task})]
    by_role = dict.fromkeys(("original", "retrain", None), {"hit": 0.5})  # noqa: RUF024
    assert "a reduced form" in said(tmp_path, {"a": (0.5,) * 3}, cells, task=by_role)[2]


@pytest.mark.slow
def test_a_cancelled_cell_is_not_ranked_and_holds_up_no_verdict(tmp_path):
    scores = {"a": (0.70, 0.72, 0.71), "b": (0.30, 0.31, 0.33), "c": (0.9, 0.9, 0.9)}
    folder = folder_with(tmp_path, scores)
    last = folder.manifest.cells[-1].id
    histories = {
        name: run
        for name, run in folder.histories().items()
        if (run.trial.cell, run.trial.seed) != (last, 2)
    }
    assert findings(Results(folder, histories))[1].startswith("c has the highest Agg of 3 cells so")
    set_cancelled(folder.files, last, True)
    first, lead, _, doubts = findings(Results(folder, histories))
    assert first == "a has the highest Agg of 2 cells that can be ranked: 0.710 (3 seeds)."
    assert "over b is more than noise" in lead
    assert doubts == "Reasons for doubt: a cancelled search in c."
    # That interval is in a table too, and the same cell is the one to export.
    results = Results(folder, histories)
    [table] = differences.compare_across(folder, results.groups[0])
    assert [result.cell.title for result in table.cells.results] == ["a", "b"]
    assert _best_cell(results.cells).cell.title == "a"


def test_a_spent_budget_is_named(tmp_path):
    folder = folder_with(tmp_path, {"a": (0.7,) * 3}, steps=4)
    write_progress(folder.files, ProgressRecord(spent_budget="budget.wall_hours"))
    assert findings(Results(folder))[0].startswith(
        "budget.wall_hours ended the sweep early: 0 of 1"
    )


def test_a_failed_trial_qualifies_a_clear_lead(tmp_path):
    failed = Outcome(state="failed", cause="bad_input")
    scores = {"a": (0.70, 0.72, 0.71), "b": (0.30, 0.31, 0.33), "c": (failed,) * 3}
    state, _, lead, _, doubts = said(tmp_path, scores)
    assert state == "The sweep failed, so its results are incomplete."
    assert lead.endswith(", but a trial that failed might have won.")
    assert doubts == "Reasons for doubt: no winner in c; a failed trial in c."


@pytest.mark.slow
def test_a_noisy_cell_further_down_keeps_the_leader_from_beating_all(tmp_path):
    scores = {"a": (0.90, 0.92, 0.91), "b": (0.50, 0.51, 0.53), "c": (0.2, 0.8, 0.4)}
    scores |= dict.fromkeys("defg", (0.3, 0.31, 0.33))
    lead = said(tmp_path, scores)[1]
    assert "over b is more than noise" in lead and lead.endswith("it is not told apart from c.")


def test_rows_are_resampled_once_however_often_the_findings_are_asked_for(tmp_path, monkeypatch):
    folder = invented(tmp_path, grid(ONE_RATE, {"total": 1}, method=["a", "b"]))
    first = findings(Results(folder))
    monkeypatch.delattr(differences, "decode_resamplings")
    assert findings(Results(folder)) == first and "95% interval" in first[1]
