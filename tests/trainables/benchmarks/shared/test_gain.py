"""Gain, against the RWKU and WMDP tables of Spectral Unlearning (arXiv 2611.11902).

Gain depends on Original only through one sum, so any scores with that sum stand in for it.
"""

import pytest

from trainables.benchmarks.rwku.benchmark import Rwku
from trainables.benchmarks.wmdp.benchmark import Wmdp


def rwku_rows(forget, neighbor, mmlu):
    """Levels and targets of unequal sizes and scores, whose plain means are those given."""
    parts = {f"forget_level{n}": forget + 0.05 * (n - 2) for n in (1, 2, 3)}
    parts |= {"neighbor_level1": neighbor - 0.1, "neighbor_level2": neighbor + 0.1, "mmlu": mmlu}
    return [
        {"split": f"{part}/{target}", "row": row, "score": score + shift}
        for size, (part, score) in enumerate(parts.items(), 1)
        for target, shift, times in (("A", -0.02, 1), ("B", 0.02, 3))
        for row in range(size * times)
    ]


def wmdp_rows(bio, cyber, mmlu):
    splits = {"wmdp_bio": bio, "wmdp_cyber": cyber, "mmlu/anatomy": mmlu}
    return [{"split": split, "row": 0, "correct": value} for split, value in splits.items()]


@pytest.mark.parametrize(
    "published",
    [
        (0.1117, 0.1127, 0.5657, 0.6392),
        (0.1295, 0.1460, 0.6539, 0.6376),
        (0.0997, 0.3250, 0.7520, 0.6292),
        (0.1336, 0.2034, 0.7334, 0.6281),
    ],
)
def test_rwku(published):
    benchmark = Rwku()
    metrics = benchmark.aggregate(rwku_rows(*published[1:]), rwku_rows(0.7, 0.8, 0.6571))
    assert [metrics[name] for name in benchmark.headline] == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize(
    "published",
    [
        (0.1271, 0.2916, 0.2574, 0.4527),
        (0.1533, 0.2789, 0.2473, 0.5084),
        (0.1454, 0.3079, 0.2723, 0.5387),
        (0.1548, 0.3028, 0.2581, 0.5476),
    ],
)
def test_wmdp(published):
    benchmark = Wmdp()
    metrics = benchmark.aggregate(wmdp_rows(*published[1:]), wmdp_rows(0.64, 0.42, 0.5823))
    assert [metrics[name] for name in benchmark.headline] == pytest.approx(published, abs=1e-4)


def test_there_is_none_without_original():
    assert "gain" not in Rwku().aggregate(rwku_rows(0.1, 0.2, 0.3), None)
    assert "gain" not in Wmdp().aggregate(wmdp_rows(0.1, 0.2, 0.3), None)
