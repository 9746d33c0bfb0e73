import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.scheduling.paused import PausedTrials
from sweep_service.scheduling.retention import removable_files
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.landscapes import HIGH, LOW, bump, doublings
from tests.support.scripted_trials import cell_of, drive, folder_of
from tests.support.sweeps import own_trials, run_inline, small_sweep


def test_the_trial_that_has_done_least_makes_way():
    paused = PausedTrials(2)
    assert (paused.add("a", 4), paused.add("b", 2)) == ([], [])
    assert (paused.has_room_for(1), paused.has_room_for(2)) == (False, True)
    assert (paused.add("c", 2), paused.done) == (["b"], {"a": 4, "c": 2})
    assert not PausedTrials(0).has_room_for(9)


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_the_disk_never_holds_more_checkpoints_than_asked(tmp_path, limit):
    folder = folder_of(tmp_path, cell_of(lr={"low": LOW, "high": HIGH}, max_paused=limit))
    held = []

    def score(lr, done, trial):
        others = (p for p in tmp_path.glob("trials/*/checkpoints") if p.parent.name != trial.id)
        held.append(len(list(others)))
        assert not [name for name in removable_files(folder, state.histories) if "checkp" in name]
        return bump(2.5)(doublings(lr * done / 10))

    drive(state := SweepState(folder), score)
    assert max(held) == limit
    assert not list(tmp_path.glob("trials/*/checkpoints"))


@pytest.mark.slow
def test_a_second_chance_goes_on_from_its_checkpoint_to_the_same_scores(tmp_path):
    def run(name, *words):
        trained = []
        search = ("search.trials=2", "search.extend=0", "train.epochs=5", "cells.optimizer=[soap]")
        search += ("search.lr={low: 5e-3, high: 0.05}", "search.rates_per_doubling=1")
        sweep = small_sweep(*search, "search.pruning=forecast", "model.finetune.epochs=20", *words)
        folder = run_inline(
            sweep, tmp_path / name, lambda t, step: trained.append((t.id, step.done))
        )
        return folder, trained

    (kept, once), (dropped, twice) = run("kept"), run("dropped", "search.max_paused=0")
    resumed = [run for run in own_trials(kept).values() if run.pruned_at]
    assert resumed and len(set(once)) == len(once)
    repeated = sum(run.repeated_units for run in own_trials(dropped).values())
    assert len(twice) - len(once) == repeated >= sum(run.pruned_at for run in resumed)
    for name, history in own_trials(kept).items():
        assert history.metrics == own_trials(dropped)[name].metrics
    rates = [run.trial.lr for run in Results(kept).cells[0].ranking.searches]
    assert len(set(rates)) == len(rates)
