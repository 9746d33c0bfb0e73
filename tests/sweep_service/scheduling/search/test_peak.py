import math
import random
from itertools import pairwise

import pytest

from tests.support.landscapes import HIGH, LOW, bump, cliff, doublings, epochs, searched

PRUNING = pytest.mark.parametrize("pruning", ["forecast", "none"])


def found(shape, **search):
    return searched(lambda x, seed: shape(x), **search)


def rates(result):
    return [run.trial.lr for run in result.ranking.searches]


@PRUNING
@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize("make", [lambda x: bump(x, 0.45), bump, cliff])
def test_the_peak_is_found_to_the_nearest_rate(make, pruning, slots):
    for centre in (random.Random(k).uniform(0.5, 6.5) for k in range(8)):
        shape = make(centre)
        result = found(shape, pruning=pruning, slots=slots)
        best = max(shape(k / 4) for k in range(29))
        assert result.metrics["agg"].mean > best - 0.01
        assert (result.finished, result.warnings) == (True, [])
        assert len(set(rates(result))) == len(rates(result))


@PRUNING
@pytest.mark.parametrize("centre", [-3.25, 10.5])
def test_it_goes_past_the_edge_of_the_range(centre, pruning):
    result = found(bump(centre, 1.5), pruning=pruning)
    assert doublings(result.lr) == pytest.approx(centre, abs=0.26)
    within = found(bump(centre, 1.5), pruning=pruning, extend=0)
    assert (min(rates(within)), max(rates(within))) == (LOW, HIGH)
    assert "a better one may lie beyond it" in within.warnings[0]


@pytest.mark.parametrize("centre", [-3.25, 10.25])
def test_a_range_in_which_nothing_scores_is_left(centre):
    result = found(lambda x: max(0.0, 0.7 - 0.2 * (x - centre) ** 2))
    assert doublings(result.lr) == pytest.approx(centre, abs=0.26)


def test_it_steps_down_from_a_range_in_which_every_rate_diverges():
    result = searched(lambda x, seed: bump(-4)(x) if x < -1 else None)
    assert doublings(result.lr) == pytest.approx(-4, abs=0.26)


@PRUNING
def test_a_flat_cell_stops_early_and_a_sharp_one_gets_more(pruning):
    flat, sharp = (found(shape, pruning=pruning) for shape in (lambda x: 0.5, bump(3.6, 0.45)))
    assert (len(rates(flat)), flat.lr) == (8, LOW)
    assert epochs(flat) < epochs(sharp)


@PRUNING
@pytest.mark.parametrize(("narrow", "wide"), [(1.5, 5), (5.5, 2)])
def test_a_narrow_peak_between_two_rates_beats_a_wide_one_on_a_rate(narrow, wide, pruning):
    result = found(lambda x: max(bump(narrow, 0.5)(x), bump(wide, 0.7, 0.62)(x)), pruning=pruning)
    assert doublings(result.lr) == pytest.approx(narrow, abs=0.01)


@pytest.mark.parametrize("per_doubling", [1, 2, 16])
def test_the_resolution_is_a_setting(per_doubling):
    result = found(cliff(3.9), rates_per_doubling=per_doubling, pruning="none")
    expected = math.floor(3.9 * per_doubling) / per_doubling
    assert doublings(result.lr) == pytest.approx(expected, abs=0.01)


def test_where_the_range_starts_does_not_decide_the_winner():
    spans = ({"low": LOW * shift, "high": HIGH * shift} for shift in (0.6, 1, 1.3, 1.55))
    assert {found(bump(3.5, 0.4), lr=span).lr for span in spans} == {1.131e-4}


def test_a_list_and_a_grid_run_as_given():
    listed, grid = found(bump(3.5), lr=[8e-5, 1.6e-4]), found(bump(3.5), sampler="grid")
    assert sorted(rates(listed)) == [8e-5, 1.6e-4]
    assert [b / a for a, b in pairwise(sorted(rates(grid)))] == pytest.approx([2] * 7)
    assert len(rates(found(bump(3.5), trials=1))) == 1


def test_without_pruning_the_slots_change_no_trial():
    def trials(slots):
        result = searched(lambda x, seed: cliff(4.6 - seed)(x), (0, 1), slots, pruning="none")
        return [(run.trial.id, run.trial.lr) for run in result.ranking.histories]

    assert trials(1) == trials(8)


@pytest.mark.parametrize("slots", [1, 8])
def test_asha_refines_too(slots):
    result = found(lambda x: 0.7 - 0.2 * (x - 7.5) ** 2, pruning="asha", slots=slots)
    assert doublings(result.lr) == pytest.approx(7.5, abs=0.01)
    assert result.states["pruned"]


@PRUNING
@pytest.mark.parametrize("direction", [1, -1])
def test_a_plateau_is_not_searched_to_its_end(direction, pruning):
    """As when no rate does better than doing nothing, or when the score saturates."""
    result = found(lambda x: 0.7 / (1 + 4 ** (direction * (x - 3.5))), pruning=pruning)
    assert result.metrics["agg"].mean > 0.695
    assert len(rates(result)) <= 13
