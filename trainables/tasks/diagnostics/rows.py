"""The forget and retain rows that a diagnostic reads."""

import numpy as np

from search_spaces.errors import BadInput
from trainables.interfaces import Benchmark, Episode, Example, Requests


def only_episode(benchmark: Benchmark) -> Episode:
    episodes = benchmark.episodes()
    in_turn = isinstance(benchmark.requests, Requests)
    if in_turn or len(episodes) != 1 or not (episodes[0].forget and episodes[0].retain):
        raise BadInput(
            "diagnostics need a benchmark with one forget set and one retain set; "
            "switch them off for this one"
        )
    return episodes[0]


def sampled_sides(benchmark: Benchmark, most: int) -> dict[str, list[Example]]:
    """The same rows for every model. Not evenly spaced, since TOFU's questions come in a cycle."""
    episode = only_episode(benchmark)
    return {
        side: [rows[i] for i in np.random.default_rng(0).permutation(len(rows))[:most]]
        for side, rows in (("forget", episode.forget), ("retain", episode.retain))
    }
