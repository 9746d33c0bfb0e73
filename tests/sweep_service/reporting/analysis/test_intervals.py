import doctest

import numpy as np

from sweep_service.reporting.analysis import intervals
from sweep_service.reporting.analysis.intervals import SeedScores, paired_difference


def test_equal_cells_on_three_seeds_are_told_apart_about_once_in_twenty():
    scores = np.random.default_rng(0).normal(size=(400, 2, 3))
    gaps = [
        paired_difference(*(SeedScores(dict(enumerate(seeds))) for seeds in pair))
        for pair in scores
    ]
    assert 0.02 < np.mean([bool(gap.sign) for gap in gaps]) < 0.08
    # The bootstrap alone would: three seeds agree in sign a quarter of the time.
    assert np.mean([np.prod(gap.bootstrap) > 0 for gap in gaps]) > 0.18


def test_only_the_seeds_of_both_count():
    gap = paired_difference(
        SeedScores({0: 3.0, 1: 5.0, 2: 100.0}), SeedScores({0: 1.0, 1: 1.0, 3: -100.0})
    )
    assert (gap.seeds, gap.mean, gap.resampled) == (2, 3.0, ("seeds",))


def test_seeds_that_change_nothing_are_no_evidence():
    assert paired_difference(SeedScores({0: 2.0, 1: 2.0}), SeedScores({0: 1.0, 1: 1.0})).sign == 0


def test_the_docstrings_example_holds():
    failed, attempted = doctest.testmod(intervals)
    assert (failed, attempted > 0) == (0, True)
