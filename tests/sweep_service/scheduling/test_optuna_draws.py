import itertools
import math

import pytest

from sweep_service.scheduling.campaign import Campaign
from sweep_service.scheduling.cell_search import CellSearch
from sweep_service.scheduling.standings import Standings
from tests.sweep_service.scheduling.scripted import (
    cell_of,
    decisions,
    drive,
    folder_of,
    peak_at,
    swept,
)
from trainables.store.records import Trial

STUDY = {"sampler": "optuna", "lr": {"low": 1e-5, "high": 1e-2}}


def draws(standings):
    return [(each.trial.lr, each.trial.sampled) for each in standings.searches]


def test_each_cell_has_a_study_of_its_own_that_finds_its_peak(tmp_path):
    peaks = {"a": 3e-5, "b": 3e-3}
    cells = [cell_of(name=name, trials=20, **STUDY) for name in peaks]
    campaign = Campaign(folder_of(tmp_path / "both", *cells))
    drive(campaign, lambda lr, done, trial: peak_at(peaks[trial.cell])(lr, done))
    for cell in cells:
        standings = Standings(cell, campaign.histories.values())
        misses = {lr: abs(math.log(lr / peaks[cell.id])) for lr, _ in draws(standings)}
        assert misses[standings.winner.search.trial.lr] == min(misses.values()) < math.log(1.5)
        assert any(each.state == "pruned" for each in standings.searches)
    alone = swept(tmp_path / "alone", cells[1], peak_at(peaks["b"]))
    assert decisions(alone.searches) == decisions(standings.searches)


def test_the_seed_decides_the_draws(tmp_path):
    def drawn(name, seed):
        cell = cell_of(2, trials=4, settings={"seeds": [seed]}, **STUDY)
        return draws(swept(tmp_path / name, cell, peak_at(1e-3), slots=4))

    first = drawn("first", 0)
    assert first == drawn("again", 0) != drawn("other", 1)
    assert len({lr for lr, _ in first}) == 4


def test_each_dimension_is_drawn_in_its_settings_type(tmp_path):
    space = {
        "method.beta": {"low": 1, "high": 3},
        "optimizer.precondition_frequency": {"low": 2, "high": 20},
        "optimizer.max_precond_dim": {"low": 8, "high": 512},
        "train.schedule": ["linear", "constant"],
    }
    cell = cell_of(1, trials=6, space=space, settings={"optimizer": "soap"}, **STUDY)
    for _, sampled in draws(swept(tmp_path, cell, peak_at(1e-3))):
        assert [type(sampled[key]) for key in space] == [float, int, int, str]
        assert cell.trial_settings(sampled).method.beta == sampled["method.beta"] != 1


def test_draws_from_a_space_are_not_judged_by_each_others_curves(tmp_path):
    def score(lr, done, trial):
        return trial.sampled["method.beta"] + lr * done

    cell = cell_of(trials=12, space={"method.beta": {"low": 0.1, "high": 1}}, **STUDY)
    standings = swept(tmp_path, cell, score)
    finals = {each.trial.id: score(each.trial.lr, 10, each.trial) for each in standings.searches}
    assert standings.score(standings.winner.search) == max(finals.values())
    assert any(each.state == "pruned" for each in standings.searches)


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize(
    ("search", "rates", "others"),
    [
        ({"lr": [1e-4, 3e-4, 1e-3, 1e-3]}, [1e-4, 3e-4, 1e-3], [()]),
        ({"lr": {"low": 9.998e-5, "high": 1.001e-4}}, [9.998e-5, 9.999e-5, 1e-4, 1.001e-4], [()]),
        ({"lr": None, "space": {"method.beta": [0.1, 0.2]}}, [None], [(0.1,), (0.2,)]),
        (
            {"lr": [1e-4, 1e-3], "space": {"train.batch_size": {"low": 2, "high": 4}}},
            [1e-4, 1e-3],
            [(2,), (3,), (4,)],
        ),
    ],
)
def test_a_finite_space_is_run_once_and_planned_so(tmp_path, search, rates, others, slots):
    cell = cell_of(1, sampler="optuna", trials=10, **search)
    standings = swept(tmp_path, cell, lambda lr, done, trial: lr or 0, slots)
    found = [(lr, tuple(sampled.values())) for lr, sampled in draws(standings)]
    assert sorted(found) == list(itertools.product(rates, others))
    assert cell.planned_trials == len(found)
    assert CellSearch(cell).is_finished(standings.histories)


@pytest.mark.parametrize(("trials", "added"), [(3, 0), (4, 1), (10, 2)])
def test_a_stored_study_with_repeats_goes_on_with_new_points(tmp_path, trials, added):
    cell = cell_of(1, sampler="optuna", lr=[1e-5, 1e-4, 1e-3], trials=trials, confirm_top=2)
    folder = folder_of(tmp_path, cell)
    for number in range(3):
        trial = Trial(id=f"cell-00{number}", cell="cell", stage="search", total=1, lr=1e-3, seed=0)
        folder.trial(trial.id).issue(trial)
    standings = swept(tmp_path, cell, lambda lr, done, trial: lr)
    rates = [lr for lr, _ in draws(standings)]
    assert (len(rates), len(set(rates))) == (3 + added, 1 + added)
    assert [each.search.trial.lr for each in standings.finalists] == sorted(set(rates))[:-3:-1]
