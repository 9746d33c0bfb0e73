from collections import Counter

import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.invented_results import cell, invented, marked
from tests.support.landscapes import HIGH, LOW, bump, doublings, searched
from tests.support.scripted_trials import cell_of, decisions, drive, folder_of, swept
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome

SEEDS = (0, 1, 2)
PEAK = bump(4.5)


def fragile(edge, wrecked=0.0, seeds=(1, 2)):
    return lambda x, seed: wrecked if seed in seeds and x > edge else PEAK(x)


def repeats(result):
    """The rate's doublings → the other seeds that it ran on."""
    runs = (run.trial for run in result.ranking.histories if run.trial.confirms)
    return Counter(round(doublings(trial.lr), 2) for trial in runs)


@pytest.mark.parametrize("pruning", ["forecast", "none"])
@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("edge", [4.4, 4.1, 3.6, 2.8])
@pytest.mark.parametrize("wrecked", [0.0, 0.05, None])
@pytest.mark.parametrize("seeds", [(1, 2), (2,)])
def test_it_steps_back_to_the_best_rate_that_holds(seeds, wrecked, edge, slots, pruning):
    result = searched(fragile(edge, wrecked, seeds), SEEDS, slots, pruning=pruning)
    assert edge - 0.25 <= doublings(result.lr) <= edge
    assert (len(result.runs), result.metrics["agg"].std) == (3, 0)
    far_higher = "rates that scored far higher on the first seed did not hold on the others"
    assert result.warnings == [far_higher] * (edge < 3.9)


def test_asha_steps_back_too():
    def score(x, seed):
        return 0.0 if seed and x > 6.1 else min(x, 7) / 10 - max(0, x - 7)

    assert 5.7 < doublings(searched(score, SEEDS, pruning="asha").lr) <= 6.1


def test_a_collapse_on_one_seed_of_many_outweighs_a_better_mean():
    result = searched(fragile(3.6, seeds=(9,)), tuple(range(10)))
    assert PEAK(4.5) * 0.9 > result.metrics["agg"].mean == pytest.approx(PEAK(3.5), abs=1e-3)


def test_a_seed_that_falls_short_of_a_collapse_still_loses_by_the_mean():
    result = searched(lambda x, seed: PEAK(x) - 0.2 * (seed and x > 4.1), SEEDS)
    assert doublings(result.lr) == pytest.approx(4, abs=0.01)


def test_a_list_steps_back_among_its_own_rates():
    rates = [LOW * 2**k for k in range(8)]
    result = searched(fragile(3.6), SEEDS, lr=rates)
    assert (result.lr, {run.trial.lr for run in result.ranking.histories}) == (8e-5, set(rates))


def test_later_seeds_run_only_for_rates_that_can_still_win():
    assert repeats(searched(lambda x, seed: PEAK(x), SEEDS)) == {4.5: 2}
    ran = repeats(searched(fragile(4.4), SEEDS))
    assert (ran.pop(4.25), ran.pop(4.5)) == (2, 1)
    assert set(ran.values()) <= {1}


def test_a_lucky_first_seed_does_not_decide():
    def score(x, seed):
        return PEAK(x) + 0.06 * (seed == 0 and abs(x - 4.75) < 0.01) - 0.02 * (seed > 0 and x > 4.6)

    result = searched(score, SEEDS, lr=[LOW * 2**x for x in (4.25, 4.5, 4.75)], pruning="none")
    assert (doublings(result.lr), repeats(result)) == (pytest.approx(4.5), {4.75: 2, 4.5: 2})


@pytest.mark.parametrize(("lead", "winner"), [(0.002, 2), (0.02, 5)])
def test_of_rates_that_cannot_be_told_apart_the_gentler_wins(lead, winner):
    def score(x, seed):
        return 0.6 + (lead + (0, 0.01, -0.01)[seed]) * (x > 4.9)

    result = searched(score, SEEDS, lr=[LOW * 4, LOW * 32], pruning="none")
    assert doublings(result.lr) == pytest.approx(winner)


def test_if_no_rate_holds_the_search_ends_and_the_report_says_so():
    result = searched(lambda x, seed: 0.0 if seed else bump(4.5, 4)(x), SEEDS)
    assert (result.finished, len(result.runs), len(repeats(result))) == (True, 3, 12)
    assert result.warnings[0].startswith("seed 1 collapsed at the winning rate")


def test_without_the_race_the_first_seed_decides_and_the_report_says_so():
    result = searched(fragile(4.4), SEEDS, race=False)
    assert repeats(result) == {4.5: 2}
    assert result.warnings[0].startswith("seed 1 collapsed at the winning rate")


def test_a_seed_that_fails_is_not_held_against_its_rate(tmp_path):
    def script(record, trial, done):
        return Outcome(state="failed", cause="bad_input") if trial.seed else marked(trial, done)

    (result,) = Results(invented(tmp_path, [cell({"method": "npo"})], script)).cells
    assert {run.trial.lr for run in result.ranking.histories if run.trial.seed} == {1e-4}
    assert (result.lr, result.metrics) == (1e-4, {})


@pytest.mark.slow
@pytest.mark.parametrize("pruning", ["forecast", "asha"])
def test_a_driver_that_dies_after_every_report_decides_the_same(tmp_path, pruning):
    """That includes the moments between a trial's pruning and its checkpoint."""

    def score(lr, done, trial):
        return fragile(4.1)(doublings(lr * done / 5), trial.seed)

    span = {"low": LOW * 4, "high": HIGH}
    record = cell_of(5, lr=span, trials=4, pruning=pruning, settings={"seeds": SEEDS})
    whole = swept(tmp_path / "whole", record, score)
    assert any(run.pruned_at for run in whole.searches) and len(whole.finalists) > 1
    folder = folder_of(tmp_path / "broken", record)
    for _ in range(sum(run.done for run in whole.histories) + 2):
        drive(SweepState(RunFolder(folder.files.url)), score, reports=1)
    (result,) = Results(folder).cells
    assert decisions(result.ranking.histories) == decisions(whole.histories)
    assert (result.finished, result.lr) == (True, whole.winner.lr)


def test_a_failed_seed_does_not_hand_the_win_to_a_rate_that_collapsed(tmp_path):
    def script(record, trial, done):
        if (trial.lr, trial.seed) == (1e-5, 2):
            return Outcome(state="failed", cause="bad_input")
        score = {1e-5: 0.6, 1e-4: 0.7 * (trial.seed != 1)}.get(trial.lr, 0.0)
        return {"metrics": {"agg": score}}

    (result,) = Results(invented(tmp_path, [cell({"method": "npo"})], script)).cells
    assert (result.lr, result.lost_seeds) == (1e-5, {"2": "failed"})


@pytest.mark.parametrize("pruning", ["forecast", "none"])
def test_a_wrecked_models_perplexity_does_not_make_the_other_rates_tie(tmp_path, pruning):
    def script(record, trial, done):
        x = doublings(trial.lr * done / 4) if trial.lr else -9
        sums = {"lr_sum": (trial.lr or 0) * done, "final_lr_sum": (trial.lr or 0) * 4}
        return {"metrics": {"agg": 20 - bump(3.5, 1, 10)(x) + 10 ** (3 * x - 15)}, **sums}

    search = {"lr": {"low": LOW, "high": HIGH}, "pruning": pruning}
    record = cell({"method": "npo"}, {"search": search}, mode="min", total=4)
    (result,) = Results(invented(tmp_path, [record], script)).cells
    assert doublings(result.lr) == pytest.approx(3.5, abs=0.01)


def test_collapses_at_low_rates_do_not_shut_out_a_range_that_is_added_later(tmp_path):
    def score(lr, done, trial):
        x = doublings(lr)
        return bump(6, 0.7)(x) + 0.02 * (trial.seed == 0 or x < -2.9) + 0.001 * (x + 3)

    def search(high, trials):
        span = {"low": LOW / 8, "high": high}
        return cell_of(1, lr=span, trials=trials, extend=0, settings={"seeds": SEEDS})

    assert swept(tmp_path, search(LOW, 4), score).ceiling < LOW
    assert doublings(swept(tmp_path, search(HIGH, 11), score).winner.lr) == pytest.approx(6)


def test_a_full_race_admits_a_better_rate_that_is_added_later(tmp_path):
    def score(lr, done, trial):
        return 0.8 if lr == HIGH else 0.4 - lr

    rates, settings = [LOW * k for k in range(1, 13)], {"seeds": (0, 1)}
    swept(tmp_path, cell_of(1, lr=rates, confirm_top=12, settings=settings), score)
    assert (
        swept(tmp_path, cell_of(1, lr=[*rates, HIGH], settings=settings), score).winner.lr == HIGH
    )


def test_without_the_race_a_collapse_does_not_extend_a_grid():
    """Folders of earlier releases search like this, and have to stay finished."""
    result = searched(fragile(4.4), SEEDS, sampler="grid", race=False, extend=2, trials=15)
    assert len(result.ranking.searches) == 15
