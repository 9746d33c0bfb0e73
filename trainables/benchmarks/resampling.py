"""A metric on each of many resamplings of the rows, from which the report makes its intervals."""

import base64
from collections.abc import Sequence

import numpy as np

from trainables.benchmarks.sample import Sample, SampledBenchmark, Values, same_rows
from trainables.interfaces import Benchmark, ExampleScores

RESAMPLES = 2000


def resamplings(
    benchmark: SampledBenchmark,
    examples: Sequence[ExampleScores],
    reference: Sequence[ExampleScores] | None,
) -> dict[str, Values]:
    """Of the metrics that are defined on every one. Each model gets the same draws."""
    other = Sample(same_rows(reference, examples), RESAMPLES) if reference else None
    found = benchmark.metrics(Sample(examples, RESAMPLES), other)
    return {
        key: values
        for key, values in found.items()
        if np.shape(values) == (RESAMPLES,) and np.isfinite(values).all()
    }


def stored_resamplings(
    benchmark: Benchmark,
    examples: Sequence[ExampleScores],
    reference: Sequence[ExampleScores] | None,
) -> dict[str, str]:
    """For `Step.resampled`, since a report runs no plug-in: the metrics that cells compare on."""
    if not isinstance(benchmark, SampledBenchmark):
        return {}
    compared = {benchmark.objective.metric, *benchmark.headline[:1]}
    return {
        key: base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()
        for key, values in resamplings(benchmark, examples, reference).items()
        if key in compared
    }


def decoded(stored: str) -> Values:
    return np.frombuffer(base64.b64decode(stored), "<f8")
