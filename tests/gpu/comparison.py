"""How far a result is from what it should be."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    name: str
    error: float
    limit: float

    @property
    def passed(self):
        return self.error <= self.limit  # Not if it is NaN.


def norm(tensors):
    return math.sqrt(sum(tensor.double().square().sum().item() for tensor in tensors))


def relative_error(actual, expected):
    """Between two mappings of tensors, each taken as one vector."""
    assert actual.keys() == expected.keys()
    return norm(actual[name] - expected[name] for name in expected) / norm(expected.values())
