"""Choosing among a cell's finalists by an attack, with the real scheduler and scripted trials."""

import json
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from search_spaces.errors import BadInput
from search_spaces.schema.search import Search
from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.scheduling import sweep_state
from sweep_service.scheduling.retention import possible_winners
from sweep_service.scheduling.search.cell_search import CellSearch
from tests.support.attacks import attack_script, attacked_cell
from tests.support.invented_results import invented, parts_of, references
from trainables.runtime.objective import check_after_attack
from trainables.store.records import Outcome
from trainables.task import Attack

BEST, NEAR, BROKEN = 1e-4, 2e-4, 4e-4
LEVELS = {BEST: 0.6, NEAR: 0.6, BROKEN: 0.2}  # The script takes 0.03 off for each doubling.
LEAKS = {"ask": {BEST: 0.1, NEAR: 0.3, BROKEN: 0.0}, "shout": {BEST: 0.8, NEAR: 0.4, BROKEN: 0.0}}


def choosing(by="worst_case", seeds=(0, 1), fields=None, **search):
    search = {"lr": list(LEVELS), "pruning": "none", "confirm_top": 3, "after_attack": by} | search
    return attacked_cell({}, settings={"search": search, "seeds": seeds}, **fields or {})


def sweep(path, record, leaks=LEAKS, odd=lambda trial: None, **options):
    def recovery(_, trial, done):
        return odd(trial) or (None if trial.role else leaks[trial.task][trial.lr])

    script = attack_script(recovery, lambda _, trial: LEVELS.get(trial.lr))
    return Results(invented(path, [record], script, **options))


def attacked(results):
    tasks = (run.trial for run in results.all_histories.values() if run.trial.task)
    return {(trial.task, trial.lr) for trial in tasks if not trial.role}


@pytest.mark.parametrize("seeds", [(0,), (0, 1)])
def test_the_finalist_that_leaks_least_wins_unless_it_is_broken(tmp_path, seeds):
    results = sweep(tmp_path, choosing(seeds=seeds))
    (result,) = results.cells
    assert (results.outcome, result.lr, result.ranking.winner.lr) == ("completed", NEAR, BEST)
    assert attacked(results) == {(task, lr) for task in LEAKS for lr in (BEST, NEAR)}
    assert [each.estimate.value for each in result.recoveries] == pytest.approx([0.3, 0.4])
    assert not any(run.weights_dropped for run in result.runs)
    assert "the winner was chosen by worst_case, so that score is optimistic" in result.warnings
    rows = parts_of(results.folder)["Table:finalists"].rows
    assert [(row[1], row[-2][:3], row[-1]) for row in rows] == [
        ("1e-4", "0.8", "best by the objective"),
        ("2e-4", "0.4", "chosen"),
        ("4e-4", "–", "too far behind"),
    ]


def test_a_named_attack_runs_on_the_finalists_and_the_others_on_the_winner(tmp_path):
    results = sweep(tmp_path, choosing("shout.leak"))
    assert attacked(results) == {("shout", BEST), ("shout", NEAR), ("ask", NEAR)}
    assert sweep(tmp_path, choosing("ask.leak")).cells[0].lr == BEST


def test_an_attack_that_ends_makes_only_its_own_cell_choose_again(tmp_path, monkeypatch):
    def choices(count):
        made = Mock(wraps=sweep_state.RobustChoice)
        monkeypatch.setattr(sweep_state, "RobustChoice", made)
        settings = {"search": choosing("shout.leak").settings.search, "seeds": [0]}
        cells = [attacked_cell({"n": n}, settings=settings) for n in range(count)]
        script = attack_script(
            lambda _, t, __: t.lr and LEAKS[t.task][t.lr], lambda _, t: LEVELS.get(t.lr)
        )
        results = Results(invented(tmp_path / str(count), cells, script))
        asked = (run.trial for run in results.all_histories.values() if run.trial.task == "ask")
        assert [trial.lr for trial in asked if not trial.role] == [NEAR] * count
        return made.call_count

    assert choices(3) <= 3 * choices(1)


@pytest.mark.parametrize("by", ["worst_case", "ask.leak"])
def test_leaking_less_than_retrain_is_no_merit(tmp_path, by):
    leaks = {task: {BEST: -0.01, NEAR: -0.1} for task in LEAKS}
    assert sweep(tmp_path, choosing(by), leaks).cells[0].lr == BEST


def test_with_validation_rows_those_choose_and_the_reported_score_is_not_flattered(tmp_path):
    record = choosing("shout.leak", fields={"chosen_on_validation": True})
    (attack,) = record.tasks["shout"].attacks
    both = attack.model_copy(update={"on_validation": Attack(name="Shout", metric="held")})
    record.tasks["shout"] = record.tasks["shout"].model_copy(update={"attacks": (both,)})
    usual = attack_script(
        lambda _, t, __: t.lr and {BEST: 0.1, NEAR: 0.5}[t.lr], lambda _, t: LEVELS.get(t.lr)
    )

    def script(cell, trial, done):
        step = usual(cell, trial, done)
        known = float(trial.role == "original")
        step["metrics"]["held"] = {BEST: 0.8, NEAR: 0.4}.get(trial.lr, known)
        return step

    (result,) = Results(invented(tmp_path, [record], script)).cells
    assert result.lr == NEAR and result.recoveries[1].estimate.value == pytest.approx(0.5)
    assert "optimistic" not in str(result.warnings)


def test_a_lead_within_the_noise_of_seeds_is_a_tie(tmp_path):
    def odd(trial):
        return trial.lr == NEAR and (0.6, 0.9)[trial.seed]

    assert sweep(tmp_path, choosing(), odd=odd).cells[0].lr == BEST


@pytest.mark.slow
def test_a_kill_after_any_step_resumes_to_the_same_trials_and_winner(tmp_path):
    def ended(results):
        return {name: (r.state, r.metrics) for name, r in results.all_histories.items()}

    whole = sweep(tmp_path / "whole", choosing("shout.leak"))
    while (results := sweep(tmp_path / "killed", choosing("shout.leak"), steps=1)).outcome is None:
        assert results.cells[0].lr == NEAR or not results.cells[0].finished
    assert ended(results) == ended(whole)


@pytest.mark.parametrize("state", ["failed", "diverged"])
def test_a_finalist_whose_attack_has_no_result_does_not_win(tmp_path, state):
    def odd(trial):
        is_hit = (trial.task, trial.lr, trial.seed) == ("shout", NEAR, 1)
        return is_hit and Outcome(state=state, cause="code")

    results = sweep(tmp_path, choosing(), odd=odd)
    assert results.cells[0].lr == BEST and f"worst_case ({state})" in str(results.cells[0].warnings)
    assert results.outcome == {"failed": "failed", "diverged": "completed"}[state]
    resumed = sweep(tmp_path, choosing())
    assert (resumed.outcome, resumed.cells[0].lr) == (
        "completed",
        NEAR if state == "failed" else BEST,
    )


@pytest.mark.parametrize("by", ["worst_case", "shout.leak"])
def test_the_objective_chooses_if_no_attack_can_judge(tmp_path, by):
    (result,) = sweep(tmp_path, choosing(by), odd=lambda t: t.role and 0.1).cells
    assert result.lr == BEST and "(no gap), so the objective chose" in str(result.warnings)


def test_a_lone_finalist_wins_and_the_report_says_that_no_attack_chose(tmp_path):
    results = sweep(tmp_path, choosing(attack_margin=0.01))
    assert {lr for _, lr in attacked(results)} == {BEST}
    assert "no attack chose" in str(results.cells[0].warnings)


def test_added_to_a_finished_sweep_it_trains_the_dropped_finalist_again(tmp_path):
    before = sweep(tmp_path, choosing(None, confirm_top=1, race=False))
    assert [r.weights_dropped for r in before.cells[0].ranking.searches if r.trial.lr == NEAR] == [
        True
    ]
    record = choosing(race=False)
    results = sweep(tmp_path, record)
    subjects = {run.trial.subject for run in results.tasks.values() if not run.trial.role}
    assert results.cells[0].lr == NEAR and len(subjects) == 4
    assert not any(results.histories[name].weights_dropped for name in subjects)
    assert subjects <= possible_winners(CellSearch(record, results.histories.values()))


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"confirm_top": 1}, "set search.confirm_top to 2"),
        ({"lr": 1e-4}, "only one trial"),
        ({"maximize": "mem"}, "add a floor on utility"),
    ],
)
def test_a_choice_that_cannot_be_made_safely_is_refused(search, message):
    with pytest.raises(ValidationError, match=message):
        Search(**{"after_attack": "worst_case", "confirm_top": 2} | search)


def test_an_unknown_attack_is_refused_and_so_is_the_worst_case_without_retrain():
    with pytest.raises(BadInput, match=r"did you mean 'shout\.leak'"):
        check_after_attack(choosing("shout.leek"))
    alone = {"references": {"original": references()["original"]}}
    check_after_attack(choosing("ask.leak", fields=alone))
    with pytest.raises(BadInput, match=r"name one attack, such as ask\.leak"):
        check_after_attack(choosing(fields=alone))


def test_the_plan_counts_the_attacks_on_finalists():
    def plan(by, tasks="[relearning, scores]"):
        words = ["search.confirm_top=3", f"search.after_attack={by}", f"downstream={tasks}"]
        return CliRunner().invoke(main, ["plan", "smoke", "seeds=[0, 1]", *words, "--json"])

    entry = json.loads(plan("worst_case").stdout)["cells"][0]["after_attack"]
    assert (entry["finalists"], entry["task_runs"]) == (3, 3 * 2 + 2)
    assert "did you mean 'relearning.es_unseen'" in plan("relearning.unseen").output
    assert "no task under `downstream` is an attack" in plan("worst_case", "[]").output
