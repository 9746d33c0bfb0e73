"""A search's counted cost against what the real scheduler spends."""

import random
from pathlib import Path

import numpy as np
import pytest

from search_spaces.planning.gpu_time.search import search_cost
from search_spaces.planning.plan import has_fixed_trials
from sweep_service.scheduling.replay.recordings import read_recordings
from sweep_service.scheduling.replay.simulation import replay
from tests.support.invented_results import cell
from tests.support.landscapes import bump, noisy_cell, searched

CURVES = Path(__file__).parents[3] / "curves"


def spent(histories):
    steps = [step for run in histories for step in run.steps]
    repeated = sum(run.repeated_units for run in histories)
    return len(histories), len(steps) + repeated, sum(bool(step.metrics) for step in steps)


def counted(record):
    return tuple(vars(search_cost(record)).values())


@pytest.mark.slow
@pytest.mark.parametrize("pruning", ["forecast", "asha", "none"])
@pytest.mark.parametrize("sampler", ["peak", "grid"])
def test_one_seed_costs_what_the_recorded_curves_do(sampler, pruning):
    files = ["design", "held_out"] if sampler == "peak" else ["doublings"]
    rule, costs = {"sampler": sampler, "pruning": pruning}, []
    for recording in (r for name in files for r in read_recordings(f"{CURVES}/{name}.jsonl")):
        rates = sorted(recording.runs)
        span = {"lr": {"low": rates[4], "high": rates[-5]}} if sampler == "peak" else {}
        costs.append(spent(replay(recording, rule | span, slots=8).histories))
    record = cell({"optimizer": "one"}, {"search": rule, "seeds": [0]})
    assert counted(record) == pytest.approx(np.mean(costs, 0), rel=0.1)


@pytest.mark.slow
def test_the_race_over_three_seeds():
    generator = random.Random(0)
    results = [noisy_cell(generator, {"optimizer": "one"}, 0.01) for _ in range(30)]
    costs = np.mean([spent(result.ranking.histories) for result in results], 0)
    assert counted(results[0].cell) == pytest.approx(costs, rel=0.12)
    assert results[0].cell.planned_trials == pytest.approx(costs[0], abs=1)


@pytest.mark.parametrize(
    "search",
    [
        {"lr": 1e-4},
        {"sampler": "grid", "race": False},
        {"sampler": "grid", "race": False, "confirm_top": 3},
        {"lr": [1e-4, 2e-4], "race": False, "confirm_top": 3},
    ],
)
def test_a_count_that_is_called_exact_is(search):
    result = searched(lambda x, _: bump(3)(x), seeds=(0, 1, 2), pruning="none", **search)
    assert has_fixed_trials(result.cell)
    assert result.cell.planned_trials == len(result.ranking.histories)
    # So the other seeds are scored only at their end.
    assert counted(result.cell) == pytest.approx(spent(result.ranking.histories))


@pytest.mark.parametrize("search", [{}, {"race": False, "extend": 2}])
def test_a_grid_that_can_grow_is_not_called_exact(search):
    def score(x, seed):
        return 0.0 if seed and x > 6.5 else bump(9, 3)(x)

    result = searched(score, seeds=(0, 1), sampler="grid", **search)
    assert len(result.ranking.histories) > result.cell.planned_trials
    assert not has_fixed_trials(result.cell)
