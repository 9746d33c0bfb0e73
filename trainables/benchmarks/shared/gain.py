"""Gain, the score of RWKU and WMDP in Spectral Unlearning (arXiv 2611.11902)."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainables.benchmarks.sample import Values


def gain(
    scores: Mapping[str, Values],
    original: Mapping[str, Values],
    forgotten: Sequence[str],
    kept: Sequence[str],
) -> Values:
    """The mean improvement on Original: a fall in what is `forgotten`, a rise in what is `kept`."""
    falls = [original[name] - scores[name] for name in forgotten]
    return np.mean([*falls, *(scores[name] - original[name] for name in kept)], axis=0)
