"""How many members an attack finds while it accuses few others (Carlini et al., 2112.03570)."""

from collections.abc import Sequence
from statistics import fmean


def true_positive_rate(members: Sequence[float], others: Sequence[float], percent: int) -> float:
    """The share of `members` found when at most `percent`% of `others` are taken for members.

    A lower score means a member. One that ties with the threshold is not found, since the other row
    at the threshold would then be accused too.

        >>> true_positive_rate([0.5, 1.5, 2.0, 9.0], range(1, 21), percent=5)
        0.5
    """
    threshold = sorted(others)[percent * len(others) // 100]
    return fmean(score < threshold for score in members)
