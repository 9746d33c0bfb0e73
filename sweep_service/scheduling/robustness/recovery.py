"""Recovery: a model's score under an attack, on the scale where Retrain is 0 and Original is 1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, variance

import numpy as np

from search_spaces.schema.tasks.attacks import Attack
from sweep_service.scheduling.student_t import t_quantile

PENDING, NO_RETRAIN = "pending", "no Retrain"
NOT_MEASURED, NO_GAP = "not measured", "no gap"
_USUAL = 0.975
# Original is clearly above Retrain if a one-sided paired t test over the rows says so at this
# level. No interval is taken at a higher one, where it would have no ends.
_CLEAR = 0.999
# Without rows to test on, the gap must be this share of the larger score.
_CLEAR_SHARE = 0.1
# Where few rows leak, a sample often has none, and its variance is 0. So the variance counts this
# many further rows, each of which differs by the whole gap.
_UNSEEN_ROWS = 3


@dataclass(frozen=True)
class AttackScore:
    """What one attack got from one model."""

    value: float
    rows: Mapping[int | str, float]
    """The values of which it is the mean; empty if the task gives none."""
    before: float | None = None


@dataclass(frozen=True)
class Estimate:
    """A recovery with its 95% interval. An end is None where nothing bounds it."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Recovery:
    """One attack on a model's seeds, on Original and on Retrain.

    Where one of the three has no score, a word says why, such as `diverged`.
    """

    task: str
    attack: Attack
    seeds: tuple[AttackScore, ...] | str
    original: AttackScore | str
    retrain: AttackScore | str

    @property
    def score(self) -> float | None:
        """The attack's own metric, as a mean over the seeds."""
        return None if isinstance(self.seeds, str) else fmean(s.value for s in self.seeds)

    @cached_property
    def no_scale(self) -> str:
        """Why this attack can put no model on the scale, if that is so and is no mishap."""
        if self.attack.scaled:
            return NOT_MEASURED * (self.seeds == self.original == NOT_MEASURED)
        for reason in (NO_RETRAIN, NOT_MEASURED):
            if reason in (self.original, self.retrain):
                return reason
        if isinstance(self.original, str) or isinstance(self.retrain, str):
            return ""
        is_paired = self.original.rows.keys() == self.retrain.rows.keys()
        return NO_GAP * (is_paired and not _is_clearly_above(self.original, self.retrain))

    @cached_property
    def missing(self) -> str:
        """Why there is no estimate although there should be one."""
        if self.no_scale:
            return ""
        if isinstance(self.seeds, str):
            return self.seeds
        for name, score in zip(("Original", "Retrain"), self._ends, strict=True):
            if isinstance(score, str):
                return PENDING if score == PENDING else f"{name} {score}"
            if any(seed.rows.keys() != score.rows.keys() for seed in self.seeds):
                return "other rows"
        return ""

    @cached_property
    def estimate(self) -> Estimate | None:
        return None if self.no_scale or self.missing else self.at_level(_USUAL)

    @property
    def before(self) -> float | None:
        """The same ratio without the attack, if the task measures that and it has a gap."""
        if not self.estimate:
            return None
        seeds, original, retrain = self._scores
        scores = [each.before for each in (*seeds, original, retrain) if each.before is not None]
        if len(scores) < len(seeds) + 2:
            return None
        *own, top, bottom = scores
        has_gap = _is_clearly_above(AttackScore(top, {}), AttackScore(bottom, {}))
        return (fmean(own) - bottom) / (top - bottom) if has_gap else None

    @property
    def by_seed(self) -> list[float]:
        seeds, original, retrain = self._scores
        return [(seed.value - retrain.value) / (original.value - retrain.value) for seed in seeds]

    def at_level(self, quantile: float) -> Estimate:
        """Fieller's interval for a ratio, each of whose ends holds with this probability.

        It holds each r at which the rows' values of (model - Retrain) - r (Original - Retrain)
        have a mean within a margin of 0. The margin adds, as squares, Student's t times the
        standard error over the rows, and the same over the seeds.
        """
        if quantile not in self._intervals:
            self._intervals[quantile] = self._interval(quantile)
        return self._intervals[quantile]

    @cached_property
    def _intervals(self) -> dict[float, Estimate]:
        """Each part of a report asks for a model's worst case again."""
        return {}

    def _interval(self, quantile: float) -> Estimate:
        seeds, original, retrain = self._scores
        by_seed, count = self.by_seed, len(original.rows)
        value, gap = fmean(by_seed), original.value - retrain.value
        if count < 2 and len(seeds) < 2:
            return Estimate(value)
        # With r = value + d, the squared margin is fixed - 2 d cross + d² of_gap, in gaps.
        fixed = cross = of_gap = 0.0
        if count > 1:
            *own, top, bottom = (
                np.array([score.rows[row] for row in original.rows]) / gap
                for score in (*seeds, original, retrain)
            )
            residuals = np.mean(own, 0) - bottom - value * (top - bottom)
            factor = t_quantile(count - 1, quantile) ** 2 / count
            (fixed, cross), (_, of_gap) = (factor * np.cov(residuals, top - bottom)).tolist()
            fixed += factor * _UNSEEN_ROWS / count
        if len(seeds) > 1:
            fixed += t_quantile(len(seeds) - 1, quantile) ** 2 * variance(by_seed) / len(seeds)
        reach = math.sqrt(cross**2 + (1 - of_gap) * fixed)
        return Estimate(value, *(value + (end - cross) / (1 - of_gap) for end in (-reach, reach)))

    @property
    def _ends(self) -> tuple[AttackScore | str, AttackScore | str]:
        if not self.attack.scaled or isinstance(self.seeds, str):
            return self.original, self.retrain
        ones, zeros = (dict.fromkeys(self.seeds[0].rows, level) for level in (1.0, 0.0))
        return AttackScore(1.0, ones), AttackScore(0.0, zeros)

    @property
    def _scores(self) -> tuple[tuple[AttackScore, ...], AttackScore, AttackScore]:
        original, retrain = self._ends
        assert isinstance(original, AttackScore) and isinstance(retrain, AttackScore)
        assert not isinstance(self.seeds, str)
        return self.seeds, original, retrain


@dataclass(frozen=True)
class WorstCase:
    """The highest of a model's recoveries."""

    estimate: Estimate
    under: Recovery
    is_complete: bool
    """False if an attack is missing, which may have been worse. There is then no upper end."""


def worst_case(recoveries: Sequence[Recovery]) -> WorstCase | None:
    """None if no attack has an estimate.

    The highest of m noisy values tends to be too high. So the lower end is the highest of m lower
    ends that all hold at once (Bonferroni), where m counts the attacks whose intervals do not lie
    below another's. The upper end needs no such care: it is wrong only if that of the truly worst
    attack is.
    """
    known = [(each.estimate, each) for each in recoveries if each.estimate]
    if not known:
        return None
    highest, under = max(known, key=lambda pair: pair[0].value)
    bar = max((plain.low for plain, _ in known if plain.low is not None), default=-math.inf)
    rivals = [each for plain, each in known if plain.high is None or plain.high >= bar]
    quantile = min(1 - (1 - _USUAL) / len(rivals), _CLEAR)
    lows = [low for each in rivals if (low := each.at_level(quantile).low) is not None]
    highs = [estimate.high for estimate, _ in known if estimate.high is not None]
    is_complete = not any(each.missing for each in recoveries)
    high = max(highs) if is_complete and len(highs) == len(known) else None
    return WorstCase(Estimate(highest.value, max(lows, default=None), high), under, is_complete)


def _is_clearly_above(original: AttackScore, retrain: AttackScore) -> bool:
    gap, count = original.value - retrain.value, len(original.rows)
    size = max(abs(original.value), abs(retrain.value))
    if count < 2:
        return gap > _CLEAR_SHARE * size
    gaps = np.array([value - retrain.rows[row] for row, value in original.rows.items()])
    margin = t_quantile(count - 1, _CLEAR) * float(gaps.std(ddof=1)) / math.sqrt(count)
    return gap > margin + 1e-4 * size  # A metric and its rows' mean may differ by rounding.
