import itertools
import math

import pytest

from sweep_service.scheduling.ranking import CellRanking
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import (
    cell_of,
    decisions,
    drive,
    folder_of,
    peak_at,
    swept,
)
from trainables.store.records import Trial

STUDY = {"sampler": "optuna", "lr": {"low": 1e-5, "high": 1e-2}}


def draws(ranking):
    return [(run.trial.lr, run.trial.sampled) for run in ranking.searches]


def test_each_cell_has_a_study_of_its_own_that_finds_its_peak(tmp_path):
    peaks = {"a": 3e-5, "b": 3e-3}
    cells = [cell_of(name=name, trials=20, **STUDY) for name in peaks]
    state = SweepState(folder_of(tmp_path / "both", *cells))
    drive(state, lambda lr, done, trial: peak_at(peaks[trial.cell])(lr, done))
    for cell in cells:
        ranking = CellRanking(cell, state.histories.values())
        misses = {lr: abs(math.log(lr / peaks[cell.id])) for lr, _ in draws(ranking)}
        assert misses[ranking.winner.search.trial.lr] == min(misses.values()) < math.log(1.5)
        assert any(run.state == "pruned" for run in ranking.searches)
    alone = swept(tmp_path / "alone", cells[1], peak_at(peaks["b"]))
    assert decisions(alone.searches) == decisions(ranking.searches)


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
    ranking = swept(tmp_path, cell, score)
    finals = {run.trial.id: score(run.trial.lr, 10, run.trial) for run in ranking.searches}
    assert ranking.score(ranking.winner.search) == max(finals.values())
    assert any(run.state == "pruned" for run in ranking.searches)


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
    ranking = swept(tmp_path, cell, lambda lr, done, trial: lr or 0, slots)
    points = [(lr, tuple(sampled.values())) for lr, sampled in draws(ranking)]
    assert sorted(points) == list(itertools.product(rates, others))
    assert cell.planned_trials == len(points)
    assert CellSearch(cell, ranking.histories).is_finished


@pytest.mark.parametrize(("trials", "added"), [(3, 0), (4, 1), (10, 2)])
def test_a_stored_study_with_repeats_goes_on_with_new_points(tmp_path, trials, added):
    cell = cell_of(1, sampler="optuna", lr=[1e-5, 1e-4, 1e-3], trials=trials, confirm_top=2)
    folder = folder_of(tmp_path, cell)
    for number in range(3):
        trial = Trial(id=f"cell-00{number}", cell="cell", stage="search", total=1, lr=1e-3, seed=0)
        folder.trial(trial.id).create(trial)
    ranking = swept(tmp_path, cell, lambda lr, done, trial: lr)
    rates = [lr for lr, _ in draws(ranking)]
    assert (len(rates), len(set(rates))) == (3 + added, 1 + added)
    assert [finalist.search.trial.lr for finalist in ranking.finalists] == sorted(set(rates))[
        :-3:-1
    ]
