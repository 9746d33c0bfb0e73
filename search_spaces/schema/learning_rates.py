"""The sets of learning rates that a search chooses from."""

import math
from functools import lru_cache

_LADDER_ANCHOR = 1e-5
# A rate that was typed with four digits still counts as on the ladder.
_ROUNDING = 0.01


def round_lr(rate: float) -> float:
    """Four significant digits, so that the rate printed is the rate trained."""
    return float(f"{rate:.4g}")


@lru_cache(maxsize=64)
def log_spaced(low: float, high: float, count: int) -> tuple[float, ...]:
    shares = [i / (count - 1) for i in range(count)] if count > 1 else [0.5]
    return tuple(sorted({round_lr(low * (high / low) ** share) for share in shares}))


@lru_cache(maxsize=64)
def rates_within(low: float, high: float) -> tuple[float, ...] | None:
    """Every rate that a draw can be rounded to; None if no study could try them all."""
    if high > 100 * low:  # Each power of ten has 9,000.
        return None
    powers = range(math.floor(math.log10(low)) - 3, math.floor(math.log10(high)) - 2)
    rates = (float(f"{digits}e{power}") for power in powers for digits in range(1000, 10_000))
    ends = {min(max(round_lr(end), low), high) for end in (low, high)}
    return tuple(sorted({rate for rate in rates if low <= rate <= high} | ends))


@lru_cache(maxsize=64)
def ladder(low: float, high: float, per_doubling: int) -> tuple[float, ...]:
    """The rates 1e-5 · 2^(k / `per_doubling`), for whole k, from `low` to `high`.

    They do not depend on the range, so two searches that start from different ranges end among the
    same rates.

        >>> ladder(1e-5, 2.5e-5, 2)
        (1e-05, 1.414e-05, 2e-05)
    """
    first, last = (per_doubling * math.log2(end / _LADDER_ANCHOR) for end in (low, high))
    steps = range(math.ceil(first - _ROUNDING), math.floor(last + _ROUNDING) + 1)
    return tuple(round_lr(_LADDER_ANCHOR * 2 ** (step / per_doubling)) for step in steps)
