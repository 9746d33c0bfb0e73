"""Confidence intervals for the difference between two cells' scores, and when a lead counts.

A score has two sources of noise: the seed that the model was trained with, and the sample of rows
that it was scored on. Two cells are run with the same seeds and scored on the same rows, so both
intervals here are paired: a seed or a row that is hard for both cells adds no width.

Those two are the plain intervals of one comparison between fixed rates. A third, the adjusted
interval, allows for the rates having been tuned and for the other comparisons in the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from sweep_service.reporting.analysis.results import TIE_TOLERANCE
from sweep_service.scheduling.student_t import t_quantile
from trainables.benchmarks.sample import Values
from trainables.benchmarks.shared.resampling import RESAMPLES

Interval = tuple[float, float]


@dataclass(frozen=True)
class SeedScores:
    """One metric of one cell's winner."""

    final: dict[int, float]
    """Seed → the final score."""
    resampled: dict[int, Values] | None = None
    """Seed → the score on each bootstrap resampling of the rows, of shape (RESAMPLES,). The b-th
    resampling takes the same rows for every seed and every cell."""
    tuning_gain: float = 0.0
    """What a rate next to the winner's might add to the score."""
    close_rates: int = 1
    """How many rates the first seed could not tell from the winner, which it counts among."""
    finalists: int = 1
    """How many rates ran on every seed."""

    def luck(self, deviation: float) -> float:
        """By how much being chosen flatters the mean, if seeds have this standard deviation.

        The winner was the best of `close_rates` on one of its n seeds, and then the best of
        `finalists` in its mean.
        """
        n = len(self.final)
        best_of = (
            _expected_maximum(self.close_rates) / n,
            _expected_maximum(self.finalists) / n**0.5,
        )
        return deviation * max(best_of)


@dataclass(frozen=True)
class Family:
    """What the comparisons of one table have in common."""

    comparisons: int = 1
    variance: float = 0.0
    """Of one cell's score over seeds, pooled over the cells that are compared with each other."""
    degrees: int = 0
    """The degrees of freedom of `variance`."""
    better: int = 1
    """1 if a higher score is better, and otherwise -1."""


def family_of(cells: Sequence[SeedScores], comparisons: int, better: int = 1) -> Family:
    """Pool the cells' noise, leaving out what a seed adds to all of them alike."""
    seeds = sorted(set.intersection(*(set(cell.final) for cell in cells)))
    scores = np.array([[cell.final[seed] for seed in seeds] for cell in cells])
    if (degrees := (len(cells) - 1) * (len(seeds) - 1)) < 1:
        return Family(comparisons, better=better)
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    return Family(comparisons, float((residuals**2).sum() / degrees), degrees, better)


@dataclass(frozen=True)
class Difference:
    """One cell's score minus another's. The fields are keys of `report.json`."""

    seeds: int
    """How many seeds both cells completed. No other seed counts."""
    mean: float
    resampled: tuple[str, ...]
    """What the bootstrap resampled: `seeds`, `rows`, both or neither."""
    bootstrap: Interval | None
    """The 95% percentile bootstrap interval; None if there was nothing to resample."""
    t: Interval | None
    """The 95% paired t interval over seeds; None with one seed."""
    adjusted: Interval | None
    """For the difference between the cells' true peaks. With 95% confidence, all of a table's
    adjusted intervals hold at once. None with one seed."""

    @property
    def sign(self) -> int:
        """1 or -1 if all three intervals lie on that side of zero, so that the lead counts; else 0.

        The bootstrap alone is too narrow with few seeds: three seeds of two equal cells agree in
        sign a quarter of the time. The t interval alone ignores the noise of the rows. One seed
        has no t interval, so it never tells two cells apart.
        """
        if not (self.bootstrap and self.t and self.adjusted):
            return 0
        ends = [*self.bootstrap, *self.t]
        # Seeds that all give the same difference are no more evidence than one seed is.
        if max(ends) - min(ends) < TIE_TOLERANCE and "rows" not in self.resampled:
            return 0
        ends += self.adjusted
        return (min(ends) > TIE_TOLERANCE) - (max(ends) < -TIE_TOLERANCE)


def paired_difference(
    first: SeedScores, second: SeedScores, family: Family | None = None
) -> Difference | None:
    """Compute `first` minus `second` with its intervals, or None if they share no seed.

    With d_s the difference on seed s, over the n seeds that both have:

    - The t interval is mean(d) ± t(0.975, n - 1) · std(d) / √n, with the sample deviation.
    - The bootstrap's b-th draw picks n seeds with replacement, and averages their differences on
      the b-th resampling of the rows, or on the rows as they are if resamplings are lacking. The
      interval is the central 95% of the draws. The generator is fixed, so reports repeat exactly.

    Example:
        >>> difference = paired_difference(SeedScores({0: 3, 1: 5}), SeedScores({0: 1, 1: 1}))
        >>> difference.mean, difference.bootstrap, difference.sign
        (3.0, (2.0, 4.0), 0)

    The lead of 3 does not count, since the t interval of two seeds, 3 ± 12.7, includes zero.
    """
    seeds = sorted(first.final.keys() & second.final.keys())
    if not (n := len(seeds)):
        return None
    by_seed = np.array([first.final[seed] - second.final[seed] for seed in seeds])
    mean, t_interval = float(by_seed.mean()), None
    by_draw = by_seed[None]  # (1, n), or (RESAMPLES, n) where rows are resampled.
    resampled: tuple[str, ...] = ()
    if n > 1:
        margin = float(t_quantile(n - 1, 0.975) * by_seed.std(ddof=1) / np.sqrt(n))
        resampled, t_interval = ("seeds",), (mean - margin, mean + margin)
    if first.resampled and second.resampled:
        by_draw = np.stack([first.resampled[seed] - second.resampled[seed] for seed in seeds], 1)
        resampled += ("rows",)
    # How often each draw picks each seed: (RESAMPLES, n).
    picks = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    bootstrap = percentile_interval((picks * by_draw).sum(1) / n) if resampled else None
    adjusted = _adjusted(first, second, by_seed, by_draw, family or Family()) if n > 1 else None
    return Difference(n, mean, resampled, bootstrap, t_interval, adjusted)


def _adjusted(
    first: SeedScores, second: SeedScores, by_seed: Values, by_draw: Values, family: Family
) -> Interval:
    """The mean difference, widened at each end by noise, tuning and luck.

    Each of m comparisons gets the quantile 1 - 0.025 / m (Bonferroni). The noise of seeds is the
    larger of the pair's own and the pooled one, with the pooled degrees of freedom. That margin
    and the rows' add as squares. One cell's `tuning_gain` and the other's `luck` add in full.
    """
    n, quantile = len(by_seed), 1 - 0.025 / family.comparisons
    variance = max(float(by_seed.var(ddof=1)), 2 * family.variance)
    seed_margin = t_quantile(max(family.degrees, n - 1), quantile) * np.sqrt(variance / n)
    row_margin = NormalDist().inv_cdf(quantile) * by_draw.mean(1).std()

    def margin(flattered: SeedScores, undertuned: SeedScores) -> float:
        noise = float(np.hypot(seed_margin, row_margin))
        return noise + undertuned.tuning_gain + flattered.luck((variance / 2) ** 0.5)

    below, above = [margin(first, second), margin(second, first)][:: family.better]
    return float(by_seed.mean()) - below, float(by_seed.mean()) + above


def _expected_maximum(count: int) -> float:
    """Of `count` standard normal draws, by Blom's approximation."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25))


def percentile_interval(draws: Values) -> Interval:
    """The central 95% of a statistic's bootstrap draws."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
