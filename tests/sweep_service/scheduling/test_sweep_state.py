import math

import pytest

from sweep_service.reporting.analysis.results import CellResult
from sweep_service.scheduling.replay.simulation import replay
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import (
    RATES,
    cell_of,
    decisions,
    drive,
    folder_of,
    peak_at,
    recording_of,
    swept,
)
from trainables.store.folder import RunFolder

PEAK = peak_at(RATES[5])


def winning_rate(ranking):
    return ranking.winner.search.trial.lr


def warnings(ranking):
    return " ".join(CellResult(ranking.cell, ranking.histories).warnings)


def test_a_replay_decides_as_a_live_sweep_does(tmp_path):
    live = swept(tmp_path, cell_of(), PEAK).searches
    assert decisions(replay(recording_of(PEAK), {"sampler": "grid"}).histories) == decisions(live)


def test_a_rate_that_never_starts_is_recorded_with_its_reason(tmp_path):
    ranking = swept(tmp_path, cell_of(), PEAK)
    assert {run.trial.lr for run in ranking.searches} == set(RATES)
    slowest = next(run for run in ranking.searches if run.trial.lr == RATES[0])
    assert (slowest.state, slowest.done, slowest.attempts) == ("pruned", 0, 0)
    assert (
        slowest.outcome.reason == "not started; not expected to beat rate 0.00032, which ended at 1"
    )
    assert CellResult(ranking.cell, ranking.histories).finished


def test_a_state_rebuilt_from_its_folder_decides_the_same(tmp_path):
    cell = cell_of(confirm_top=2, settings={"seeds": [0, 1]})
    whole = swept(tmp_path / "whole", cell, PEAK).histories
    folder = folder_of(tmp_path / "broken", cell)
    for _ in range(sum(each.done for each in whole) + 2):
        drive(SweepState(RunFolder(folder.files.url)), PEAK, reports=1)
    broken = [run for run in folder.histories().values() if not run.trial.role]
    assert decisions(broken) == decisions(whole)


def test_a_rate_issued_just_before_a_crash_is_still_dropped(tmp_path):
    whole = swept(tmp_path, cell_of(), PEAK).searches
    folder = RunFolder(str(tmp_path))
    folder.files.remove(folder.trial(whole[-1].trial.id).path("outcomes"))
    assert SweepState(folder).start_next() is None
    assert decisions([folder.trial(whole[-1].trial.id).history()]) == decisions(whole[-1:])


@pytest.mark.parametrize("pruning", ["forecast", "asha"])
def test_scoring_more_often_changes_no_decision(tmp_path, pruning):
    often = cell_of(pruning=pruning, settings={"train": {"score_every": 1}})
    expected = swept(tmp_path / "rungs", cell_of(pruning=pruning), PEAK, 4).searches
    assert decisions(swept(tmp_path / "often", often, PEAK, 4).searches) == decisions(expected)


@pytest.mark.parametrize(("pruning", "scored"), [("none", ()), ("asha", (2, 4, 8))])
def test_only_an_unpruned_search_can_score_the_end_alone(pruning, scored):
    cell = cell_of(pruning=pruning, settings={"train": {"score_every": 10}})
    assert CellSearch(cell).propose().score_at == scored


def test_a_method_that_stops_itself_is_not_pruned(tmp_path):
    ranking = swept(tmp_path, cell_of(prunable=False), PEAK)
    assert [run.state for run in ranking.searches] == ["completed"] * 8


def test_a_cell_without_a_rate_runs_once(tmp_path):
    ranking = swept(tmp_path, cell_of(lr=None), lambda lr, done, trial: done)
    assert [(run.trial.lr, run.state) for run in ranking.searches] == [(None, "completed")]


@pytest.mark.parametrize("pruning", ["forecast", "asha"])
def test_a_pruned_rate_is_rescued_if_all_that_were_kept_diverge(tmp_path, pruning):
    def score(lr, done, trial):
        return None if lr == RATES[-1] and done == 9 else math.log(lr * done)

    ranking = swept(tmp_path, cell_of(lr=RATES[1::3], pruning=pruning), score, slots=3)
    (rescued,) = (run for run in ranking.searches if run.trial.lr == RATES[4])
    assert rescued.pruned_at is not None
    assert (rescued.state, winning_rate(ranking)) == ("completed", RATES[4])


@pytest.mark.parametrize(
    ("best", "budget", "added", "flag"),
    [
        (8.1e-3, 5, [2.7e-3, 8.1e-3, 2.43e-2], None),
        (8.1e-3, 1, [2.7e-3], "highest"),
        (8.1e-3, 0, [], "highest"),
        (3.333e-5, 5, [3.333e-5, 1.111e-5], None),
        (3.333e-5, 1, [3.333e-5], "lowest"),
        (3e-4, 5, [], None),
    ],
)
def test_a_winner_at_the_edge_extends_the_grid_or_is_flagged(tmp_path, best, budget, added, flag):
    cell = cell_of(lr={"low": 1e-4, "high": 9e-4}, trials=3, extend=budget, sampler="grid")
    ranking = swept(tmp_path, cell, peak_at(best), slots=4)
    rates = dict.fromkeys(run.trial.lr for run in ranking.searches)
    assert list(rates)[3:] == added
    if flag:
        assert f"the winning rate is the {flag} tried" in warnings(ranking)
    else:
        assert (winning_rate(ranking), warnings(ranking)) == (best, "")


def test_equal_scores_do_not_extend_the_grid(tmp_path):
    ranking = swept(tmp_path, cell_of(lr=RATES[:3], extend=3), lambda lr, done, trial: 0.0)
    assert (len(ranking.searches), winning_rate(ranking)) == (3, RATES[0])


@pytest.mark.parametrize(("top", "winner"), [(1, RATES[5]), (2, RATES[6])])
def test_the_best_mean_over_seeds_wins_among_the_confirmed(tmp_path, top, winner):
    def score(lr, done, trial):
        return peak_at(4e-4)(lr, done) + (0.3 if trial.seed and lr == RATES[6] else 0)

    cell = cell_of(confirm_top=top, settings={"seeds": [0, 1, 2]})
    ranking = swept(tmp_path, cell, score, slots=3)
    repeats = [run for run in ranking.histories if run.trial.stage == "confirm"]
    assert sorted((run.trial.lr, run.trial.seed, run.state) for run in repeats) == [
        (lr, seed, "completed") for lr in RATES[5 : 5 + top] for seed in (1, 2)
    ]
    assert winning_rate(ranking) == winner


@pytest.mark.parametrize("best", [RATES[2], RATES[-1]])
def test_the_finalists_are_the_full_grids(tmp_path, best):
    def finalists(pruning):
        cell = cell_of(confirm_top=2, pruning=pruning, settings={"seeds": [0, 1]})
        ranking = swept(tmp_path / pruning, cell, peak_at(0.9 * best))
        return [finalist.search.trial.lr for finalist in ranking.finalists]

    assert finalists("forecast") == finalists("none") == [best, best / 2]


def test_a_finalist_that_diverges_on_another_seed_loses(tmp_path):
    def score(lr, done, trial):
        return None if trial.seed and lr == RATES[5] else peak_at(4e-4)(lr, done)

    ranking = swept(tmp_path, cell_of(confirm_top=2, settings={"seeds": [0, 1]}), score)
    assert winning_rate(ranking) == RATES[6]


def test_a_cell_that_waits_leaves_its_slots_to_another(tmp_path):
    state = SweepState(folder_of(tmp_path, cell_of(name="a"), cell_of(name="b")))
    drive(state, PEAK, reports=1)
    started = [run.trial.cell for run in iter(state.start_next, None)]
    assert started == ["a", "b"] * 3
    assert not CellSearch(state.folder.cells["a"]).is_finished
