"""What an epoch's steps logged, in a size that a run folder can hold for every trial."""

import math
from collections.abc import Mapping, Sequence

_MAX_POINTS = 50


def means_by_step(logged: Sequence[Mapping[str, float]]) -> dict[int, dict[str, float]]:
    """Each step's values, from step 1. A long epoch has the means of stretches, at their ends."""
    size, points = math.ceil(len(logged) / _MAX_POINTS), {}
    for start in range(0, len(logged), size):
        steps = logged[start : start + size]
        means = {key: sum(float(step[key]) for step in steps) / len(steps) for key in logged[0]}
        points[start + len(steps)] = means
    return points
