"""From FLOPs and bytes to seconds on one H100."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["bf16", "tf32", "fp32", "fp64"]

# The dense peaks of an H100 SXM, per second.
PEAK_FLOPS: dict[Precision, float] = {"bf16": 989e12, "tf32": 495e12, "fp32": 67e12, "fp64": 67e12}
PEAK_BYTES = 3.35e12
UTILISATION, BANDWIDTH_SHARE = 0.35, 0.6


class NotCounted(Exception):
    """Part of a sweep whose work cannot be known beforehand. The message says why."""


@dataclass(frozen=True)
class Work:
    """Work that is done one part after another, so `+` and `*` apply to every field."""

    seconds: float = 0
    flops: float = 0
    """Of matrix products."""
    decompositions: float = 0
    """How many QR, singular value and eigenvalue decompositions it takes."""

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.seconds + other.seconds,
            self.flops + other.flops,
            self.decompositions + other.decompositions,
        )

    def __mul__(self, times: float) -> "Work":
        return Work(self.seconds * times, self.flops * times, self.decompositions * times)


def products(flops: float, precision: Precision, bytes_read: float = 0) -> Work:
    """Matrix products take as long as their arithmetic or their reading, whichever is slower."""
    arithmetic = flops / (UTILISATION * PEAK_FLOPS[precision])
    return Work(max(arithmetic, memory_traffic(bytes_read).seconds), flops)


def memory_traffic(size: float) -> Work:
    return Work(size / (BANDWIDTH_SHARE * PEAK_BYTES))


def decomposition(flops: float, precision: Precision = "fp32") -> Work:
    return Work(products(flops, precision).seconds, decompositions=1)
