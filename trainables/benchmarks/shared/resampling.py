"""A metric on each of many resamplings of the rows, from which the report makes its intervals."""

import base64
from collections.abc import Sequence

import numpy as np

from trainables.benchmarks.sample import Sample, SampledBenchmark, Values, matching_rows
from trainables.interfaces import Benchmark, ExampleScores

RESAMPLES = 2000


def resample_metrics(
    benchmark: SampledBenchmark,
    examples: Sequence[ExampleScores],
    reference: Sequence[ExampleScores] | None,
) -> dict[str, Values]:
    """Each metric's value on every resampling of the rows. Every model gets the same draws.

    A metric that is undefined on any resampling is left out.
    """
    other = Sample(matching_rows(reference, examples), RESAMPLES) if reference else None
    metrics = benchmark.metrics(Sample(examples, RESAMPLES), other)
    return {
        key: values
        for key, values in metrics.items()
        if np.shape(values) == (RESAMPLES,) and np.isfinite(values).all()
    }


def encode_resamplings(
    benchmark: Benchmark,
    examples: Sequence[ExampleScores],
    reference: Sequence[ExampleScores] | None,
) -> dict[str, str]:
    """The resamplings of the metrics that cells are compared on, as text for `Step.resampled`.

    A trial stores them because a report never runs a plug-in's code.
    """
    if not isinstance(benchmark, SampledBenchmark):
        return {}
    compared = {benchmark.objective.metric, *benchmark.headline[:1]}
    return {
        key: base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()
        for key, values in resample_metrics(benchmark, examples, reference).items()
        if key in compared
    }


def decode_resamplings(stored: str) -> Values:
    return np.frombuffer(base64.b64decode(stored), "<f8")
