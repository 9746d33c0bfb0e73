import math

import pytest

from sweep_service.reporting.analysis.peaks import find_peak
from sweep_service.scheduling.search.profile import RateScore
from tests.support.landscapes import bump, false_alarms, power, searched


def peak_of(*scores, winner):
    """The rates are 1, 2, 4 and so on."""
    profile = [RateScore(2.0**k, score, True) for k, score in enumerate(scores)]
    return find_peak(profile, 2.0**winner, scale=scores[winner])


def test_a_spike_between_two_rates_gives_its_hidden_top():
    # The spike is 1.1 · 0.8^(|x - 1.5| - 0.5), so its top is 1.1 / √0.8.
    peak = peak_of(0.88, 1.1, 1.1, 0.88, winner=1)
    assert (peak.gain, peak.step) == (pytest.approx(1.1 / 0.8**0.5 - 1.1), 2)
    assert (peak.low, peak.high) == pytest.approx((2**0.75, 2**2.25))


def test_a_rise_may_go_on_up_to_a_cliff():
    for beyond in ((0.0, 0.0), (None, None)):
        assert peak_of(0.4, 0.5, 0.6, *beyond, winner=2).gain == pytest.approx(0.6 * 0.2)
        assert peak_of(0.45, 0.5, 0.6, *beyond, winner=2).gain == pytest.approx(0.6 * 0.2)
    assert peak_of(0.5, 0.6, None, winner=1).high == 2


def test_a_faster_trial_that_was_pruned_does_not_widen_the_peak():
    profile = [RateScore(2.0**k, 0.6, is_measured=k in (1, 2)) for k in range(4)]
    peak = find_peak(profile, 2.0, scale=0.6)
    assert (peak.low, peak.high, peak.open_ends) == (1, 4, ("low",))


def test_a_plateau_hides_nothing_and_has_no_known_ends():
    peak = peak_of(0.6, 0.6, 0.6, winner=1)
    assert (peak.gain, peak.width, peak.open_ends) == (0, 4, ("low", "high"))


@pytest.mark.parametrize("width", [0.5, 1, 2])
def test_the_width_is_where_a_bell_has_fallen_by_five_percent(width):
    peak = searched(lambda x, seed: bump(3.5, width)(x), pruning="none", trials=57).peak
    expected = 2 * width * math.sqrt(-2 * math.log(0.95))
    assert math.log2(peak.width) == pytest.approx(expected, rel=0.3)


@pytest.mark.slow
def test_equal_peaks_at_different_rates_are_rarely_told_apart():
    told, plain = false_alarms(60, 1, [0.005] * 5)
    assert told <= 0.05 < 0.3 < plain


@pytest.mark.slow
def test_a_coarse_grid_claims_no_lead_that_is_only_its_own():
    told, plain = false_alarms(40, 1, [0.005] * 5, sampler="grid")
    assert told <= 0.05 < 0.8 < plain


def test_a_real_lead_is_found():
    assert power(5, 1, [0.005] * 5, lead=0.08, smooth=True) > 0.9
