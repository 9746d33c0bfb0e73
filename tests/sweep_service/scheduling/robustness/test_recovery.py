"""The scale of recovery and its intervals, against SciPy and against simulated truth."""

import numpy as np
import pytest
from scipy import stats

from search_spaces.schema.tasks.attacks import Attack
from sweep_service.scheduling.robustness import recovery as module
from sweep_service.scheduling.robustness.recovery import AttackScore, Recovery, worst_case
from sweep_service.scheduling.robustness.scores import attack_score

ATTACK = Attack(name="Asking", metric="leak", values="leak", before="leak")
ONES, ZEROS = [1.0] * 10, [0.0] * 10


def scored(rows):
    if isinstance(rows, str):
        return rows
    return AttackScore(float(np.mean(rows)), dict(enumerate(np.asarray(rows, float).tolist())))


def recovery_of(seeds, original=ONES, retrain=ZEROS, attack=ATTACK):
    seeds = seeds if isinstance(seeds, str) else tuple(map(scored, seeds))
    return Recovery("task", attack, seeds, scored(original), scored(retrain))


def drawn(generator, truth, rows, seeds, spread, binary):
    """Rows differ in how hard they are. Retrain's true score is 0.1 or 0, and Original's 0.7."""
    ease = generator.uniform(0.6, 1.4, rows)
    floor = 0.0 if binary else 0.1
    levels = floor + (0.7 - floor) * np.array([1, 0, *generator.normal(truth, spread, seeds)])
    means = levels[:, None] * ease
    shared = generator.normal(0, 0.15, rows)  # What a method does to a row, on every seed.
    values = (
        means
        + generator.normal(0, 0.15, means.shape)
        + shared * (np.arange(2 + seeds) > 1)[:, None]
    )
    original, retrain, *own = generator.random(means.shape) < means if binary else values
    return recovery_of(own, original, retrain)


def coverage(truths, rows, seeds, spread=0.0, binary=False, repeats=300):
    """How often the worst case's interval holds the highest of `truths`."""
    generator, hits = np.random.default_rng(0), []
    for _ in range(repeats):
        columns = [drawn(generator, truth, rows, seeds, spread, binary) for truth in truths]
        if worst := worst_case(columns):
            hits.append(worst.estimate.low <= max(truths) <= worst.estimate.high)
    return np.mean(hits)


def test_each_end_is_where_a_paired_t_test_begins_to_reject(monkeypatch):
    monkeypatch.setattr(module, "_UNSEEN_ROWS", 0)
    own, original, retrain = np.random.default_rng(1).normal([[0.4], [0.9], [0.2]], 0.3, (3, 25))
    estimate = recovery_of([own], original, retrain).estimate
    assert estimate.value == pytest.approx((own - retrain).sum() / (original - retrain).sum())
    for end in (estimate.low, estimate.high):
        test = stats.ttest_rel(own - retrain, end * (original - retrain))
        assert test.pvalue == pytest.approx(0.05)


def test_without_rows_it_is_the_t_interval_over_seeds():
    seeds = tuple(AttackScore(value, {}) for value in (3, 4, 8))
    ends = AttackScore(12, {}), AttackScore(2, {})
    estimate = Recovery("task", ATTACK, seeds, *ends).estimate
    expected = stats.ttest_1samp([0.1, 0.2, 0.6], 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected)
    assert Recovery("task", ATTACK, seeds[:1], *ends).estimate.high is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        {"truths": [0.4], "rows": 40, "seeds": 1},
        {"truths": [0.4], "rows": 200, "seeds": 3, "spread": 0.15},
        {"truths": [0.04], "rows": 40, "seeds": 1, "binary": True},
        {"truths": [0.4] * 8, "rows": 200, "seeds": 1, "repeats": 100},
    ],
    ids=["rows", "seeds", "rare leaks", "eight equal attacks"],
)
def test_the_intervals_cover_the_truth(case):
    assert coverage(**case) >= 0.93


@pytest.mark.parametrize("gaps", [[0] * 10, [-0.5] * 10, [0.5, -0.3] * 5, [1e-9] * 10])
def test_there_is_no_ratio_over_a_gap_that_may_be_noise(gaps):
    retrain = np.full(10, 0.5)
    unclear = recovery_of([ONES], retrain + gaps, retrain)
    assert (unclear.estimate, unclear.no_scale) == (None, "no gap")
    assert worst_case([unclear, recovery_of([ZEROS])]).is_complete


@pytest.mark.parametrize(
    ("broken", "word"),
    [
        (recovery_of("diverged"), "diverged"),
        (recovery_of("not measured"), "not measured"),
        (recovery_of([ZEROS], original="failed"), "Original failed"),
        (recovery_of([ZEROS[:5]]), "other rows"),
    ],
)
def test_a_missing_attack_leaves_the_worst_case_without_an_upper_end(broken, word):
    worst = worst_case([recovery_of([ZEROS]), broken])
    assert (broken.missing, worst.is_complete, worst.estimate.high) == (word, False, None)


def test_a_scaled_metric_is_shown_as_it_is():
    scaled = ATTACK.model_copy(update={"scaled": True})
    assert recovery_of(
        [[0.2, 0.4]], [0.5, 0.5], "no Retrain", scaled
    ).estimate.value == pytest.approx(0.3)


def test_the_highest_epoch_counts_with_its_own_rows():
    results = [{"leak": 0.1}, {"leak": 0.7}, {"other": 1.0}, {"leak": 0.3}]
    score = attack_score(ATTACK, results, lambda index: [{"row": "a", "leak": index}])
    assert score == AttackScore(0.7, {"a": 1.0}, before=0.1)
