import math
import random
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import pytest

from search_spaces.schema.search import Search
from sweep_service.scheduling.curves import Curve, Point
from sweep_service.scheduling.pruning.asha import AshaPruner
from sweep_service.scheduling.pruning.forecast.common_curve import CommonCurve, extrapolate_trend
from sweep_service.scheduling.pruning.registry import PRUNERS
from sweep_service.scheduling.replay import simulation
from sweep_service.scheduling.search.cell_search import CellSearch
from tests.support.scripted_trials import (
    RATES,
    cell_of,
    decisions,
    peak_at,
    recording_of,
    step_of,
)
from trainables.store.records import History, Trial

SLOTS = pytest.mark.parametrize("slots", [1, 8])


def replay(recording, rule, *options):
    return simulation.replay(recording, {"sampler": "grid"} | rule, *options)


def spent(replayed):
    return [(run.trial.lr, run.done) for run in replayed.histories]


def test_every_value_of_the_setting_has_a_rule():
    assert set(PRUNERS) == set(get_args(Search.model_fields["pruning"].annotation))


def test_the_common_curve_takes_each_stretch_from_the_slowest_trial_that_got_there():
    slow = Curve(1.0, 10.0, (Point(1, 1.0, 0.1), Point(4, 4.0, 0.5)))
    fast = Curve(4.0, 40.0, (Point(1, 4.0, 0.9), Point(4, 16.0, 0.3)))
    common = CommonCurve([fast, slow])
    assert common.expected(Curve(0.2)) == pytest.approx(0.3)
    assert common.expected(Curve(0.8)) == pytest.approx(0.4)
    assert common.best_ahead(Curve(0.8)) == 0.5
    assert common.best_ahead(Curve(0.05)) == math.inf


def test_a_trend_continues_a_rise_but_not_a_fall():
    assert extrapolate_trend(Curve(1, 8, (Point(1, 1, 0.1), Point(2, 2, 0.3)))) == pytest.approx(
        0.7
    )
    assert extrapolate_trend(Curve(1, 8, (Point(1, 1, 0.3), Point(2, 2, 0.1)))) == 0.1


@pytest.mark.parametrize(
    ("pruning", "total", "rungs"),
    [
        ("forecast", 1, ()),
        ("forecast", 2, (1,)),
        ("forecast", 4, (1, 2)),
        ("forecast", 10, (1, 2, 4, 6)),
        ("forecast", 100, (10, 20, 40, 60)),
        ("asha", 10, (2, 4, 8)),
        ("none", 10, (1, 2, 4, 6, 8)),
    ],
)
def test_rungs(pruning, total, rungs):
    assert CellSearch(cell_of(total, pruning=pruning)).propose().score_at == rungs


@SLOTS
@pytest.mark.parametrize("total", [1, 2, 4, 10, 100])
def test_the_winner_is_kept_wherever_it_lies(total, slots):
    for best in RATES:
        replayed = replay(recording_of(peak_at(best, total), total=total), {}, slots)
        assert replayed.lr == best
        assert replayed.epochs < 8 * total or total <= 2


@SLOTS
@pytest.mark.parametrize(("count", "ratio"), [(1, 2), (2, 2), (3, 10), (5, 3), (40, 1.15)])
def test_other_grids(count, ratio, slots):
    rates = [1e-5 * ratio**k for k in range(count)]
    for best in {rates[0], rates[count // 2], rates[-1]}:
        assert replay(recording_of(peak_at(best), rates), {}, slots).regret <= 0.01


def test_asha_loses_the_winner_that_the_forecast_keeps():
    recording = recording_of(peak_at(RATES[2]))
    assert replay(recording, {"pruning": "asha"}).regret > 0.2
    assert replay(recording, {}).regret == 0


@pytest.mark.parametrize(("scale", "offset", "mode"), [(1e3, 0, "max"), (-1e-3, 1e-2, "min")])
def test_decisions_do_not_depend_on_the_objectives_scale_or_direction(scale, offset, mode):
    score = peak_at(RATES[3])
    other = recording_of(lambda lr, done: offset + scale * score(lr, done), mode=mode)
    assert spent(replay(other, {}, 8)) == spent(replay(recording_of(score), {}, 8))


@SLOTS
@pytest.mark.parametrize(("level", "noise"), [(0.0, 0.0), (2.3, 1e-3)])
def test_flat_scores_stop_nothing_that_rises_late(level, noise, slots):
    def score(lr, done):
        return level + (lr * done > 9e-3) + noise * random.Random(f"{lr}{done}").random()

    assert replay(recording_of(score), {}, slots).lr == RATES[-1]


def test_a_rebound_after_collapse_does_not_hide_a_peak_before_the_first_score():
    peak = peak_at(RATES[0])
    recording = recording_of(lambda lr, done: peak(lr, done) ** 4 + 20 * lr * done)
    assert replay(recording, {}).lr == RATES[0]


def test_a_trial_stopped_in_a_dip_runs_again_once_others_have_recovered():
    def score(lr, done):
        travelled = lr * done / RATES[-1]
        return 0.1 if 1.5 < travelled < 2.2 else travelled / (0.5 + travelled)

    replayed = replay(recording_of(score), {})
    assert (replayed.histories[0].trial.lr, replayed.histories[0].pruned_at) == (RATES[-1], 2)
    assert replayed.lr == RATES[-1]


@SLOTS
def test_trials_without_a_sum_of_rates_are_judged_by_the_gains_of_completed_ones(slots):
    recording = recording_of(
        lambda lr, done: done / 10 - abs(math.log2(lr / RATES[5])), summed=False
    )
    replayed = replay(recording, {}, slots)
    assert replayed.lr == RATES[5]
    assert replayed.epochs == 35 or slots > 1


@SLOTS
@pytest.mark.parametrize("pruning", ["forecast", "asha", "none"])
def test_a_diverged_trial_never_wins(pruning, slots):
    recording = recording_of(lambda lr, done: None if lr > 3e-4 and done == 10 else lr * done)
    assert replay(recording, {"pruning": pruning}, slots).lr == RATES[4]


@pytest.mark.parametrize(
    ("state", "stops"), [("pruned", True), ("diverged", False), ("failed", False)]
)
def test_a_trial_that_diverged_or_failed_sets_no_asha_cutoff(state, stops):
    curve, rival = (
        Curve(1, 10, (Point(2, 2, 0.5),), "running"),
        Curve(2, 20, (Point(2, 4, 0.9),), state),
    )
    assert bool(AshaPruner(cell_of()).stop_reason(curve, [curve, rival])) == stops


def test_a_cell_in_which_all_diverge_has_no_winner():
    replayed = replay(recording_of(lambda lr, done: lr * done if done < 6 else None), {})
    assert (replayed.lr, replayed.regret) == (None, None)
    assert {run.trial.lr for run in replayed.histories if run.state == "diverged"} == set(RATES)


def test_a_close_rival_is_not_stopped_for_one_fall():
    def score(lr, done):
        if lr == RATES[1]:
            return 0.5 if done == 6 else min(0.3 * done, 0.8)
        return min(0.2 * done, 0.7)

    recording = recording_of(score, RATES[:2])
    assert {replay(recording, {}, 2, seed).lr for seed in range(20)} == {RATES[1]}


def test_eight_slots_shorten_the_sweep():
    recording = recording_of(peak_at(RATES[4]))
    makespans = [replay(recording, {}, 8, seed).makespan for seed in range(10)]
    assert sum(makespans) / 10 < 0.7 * replay(recording, {}).makespan


@SLOTS
def test_decisions_do_not_depend_on_scores_that_were_never_taken(slots):
    score = peak_at(RATES[3])
    first = replay(recording_of(score), {}, slots)
    seen = {
        (run.trial.lr, step.done) for run in first.histories for step in run.steps if step.metrics
    }
    other = recording_of(lambda lr, done: score(lr, done) if (lr, done) in seen else 9.0)
    second = replay(other, {}, slots)
    assert decisions(second.histories) == decisions(first.histories)
    assert second.regret == 8


def test_the_reason_gives_the_figures_in_the_objectives_own_sign():
    recording = recording_of(lambda lr, done: 2 - 100 * lr * done, RATES[4:], mode="min")
    reasons = {run.trial.lr: run.outcome.reason for run in replay(recording, {}).histories}
    assert reasons[RATES[6]] == (
        "agg 1.872 after epoch 2; not expected to beat rate 0.00128, which ended at 0.72"
    )


@pytest.mark.slow
@pytest.mark.parametrize(("grace", "factor"), [(1, 2), (2, 2), (1, 3), (2, 4)])
def test_asha_decides_as_rays_does(grace, factor):
    from ray.tune.schedulers import ASHAScheduler

    total, generator = 20, random.Random(0)
    ray = ASHAScheduler("done", "agg", "max", total, grace, factor)
    rates = [1e-5 * (k + 1) for k in range(60)]
    rule = {"pruning": "asha", "grace_epochs": grace, "reduction_factor": factor}
    histories = [
        History(Trial(id=str(lr), cell="cell", stage="search", total=total, lr=lr), attempts=1)
        for lr in rates
    ]
    ours = CellSearch(cell_of(total, lr=rates, **rule), histories)
    theirs = [SimpleNamespace(trial_id=run.trial.id) for run in histories]
    for trial in theirs:
        ray.on_trial_add(None, trial)
    alive, stops = list(range(len(rates))), 0
    while alive:
        k = generator.choice(alive)
        done, score = histories[k].done + 1, round(generator.random(), 1)
        steps = (*histories[k].steps, step_of(rates[k], done, total, score))
        histories[k] = replace(histories[k], steps=steps)
        stop = ray.on_trial_result(None, theirs[k], {"done": done, "agg": score}) == ray.STOP
        ours.update(histories[k])
        assert bool(ours.stop_reason(histories[k])) == stop
        stops += stop
        if stop or done == total - 1:
            alive.remove(k)
    assert 0 < stops < len(rates)
