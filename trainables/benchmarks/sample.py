"""Metrics as formulas of per-row scores, so that the report can put intervals on them."""

import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.interfaces import Benchmark, ExampleScores

# One value for each resampling.
Values = NDArray[np.float64]


class Sample:
    """A model's per-row scores, with statistics that can be bootstrapped.

    Every statistic is an array. It has one value for the rows as they are, or, if `resamples` is
    given, a value for each resampling. A formula that is written with NumPy therefore gives both a
    metric and its bootstrap distribution.

        >>> rows = [{"split": "test", "row": i, "correct": i < 3} for i in range(4)]
        >>> Sample(rows).mean("test", "correct")
        array([0.75])
        >>> Sample(rows, resamples=2000).mean("test", "correct").shape
        (2000,)

    Rows are drawn with replacement within their split. The draws depend only on the split's name
    and size, so all models get the same ones, and their differences are paired. `splits` maps each
    split's name to its rows.
    """

    def __init__(self, examples: Iterable[ExampleScores], resamples: int = 0) -> None:
        self._resamples = resamples
        self._parts: Mapping[str, str] = {}
        self.splits: dict[str, list[ExampleScores]] = defaultdict(list)
        for row in sorted(examples, key=lambda row: row["row"]):
            self.splits[row["split"]].append(row)
        self.splits = dict(self.splits)

    def with_rows(self, examples: Iterable[ExampleScores], parts: Mapping[str, str]) -> "Sample":
        """A sample of other rows, with as many resamplings.

        `parts` says of a split which part of it these are. Each part has draws of its own.
        """
        other = Sample(examples, self._resamples)
        other._parts = parts
        return other

    def has(self, split: str, field: str) -> bool:
        """Whether the split exists, and its rows have that score."""
        return split in self.splits and field in self.splits[split][0]

    def total(self, split: str, field: str) -> Values:
        """The sum of a score over a split. Where each row holds a list, each entry has its sum."""
        return self._weights(split) @ np.array(self._column(split, field), dtype=np.float64)

    def mean(self, split: str, field: str, of: Callable[[Values], Values] = np.asarray) -> Values:
        """The mean of `of(scores)`. Where a row holds a list, each of its entries counts."""
        rows = [np.atleast_1d(value) for value in self._column(split, field)]
        sizes = np.array(list(map(len, rows)))
        sums = np.add.reduceat(of(np.concatenate(rows, dtype=np.float64)), sizes.cumsum() - sizes)
        return self._weights(split) @ sums / (self._weights(split) @ sizes)

    def auc(self, low: str, high: str, field: str) -> Values:
        """The chance that a row of split `low` scores below one of `high`, ties counting half.

        This is the area under the ROC curve. A cumulative sum of the weights of the sorted `high`
        rows gives, for every resampling at once, how many of them lie below each `low` row.
        """
        scores, others = (np.array(self._column(split, field)) for split in (low, high))
        order = others.argsort()
        below = np.pad(self._weights(high)[:, order].cumsum(1), ((0, 0), (1, 0)))
        left, right = (below[:, others[order].searchsorted(scores, s)] for s in ("left", "right"))
        beaten = (self._weights(low) * (len(others) - (left + right) / 2)).sum(1)
        return beaten / (len(scores) * len(others))

    def _column(self, split: str, field: str) -> list[Any]:
        return [row[field] for row in self.splits[split]]

    def _weights(self, split: str) -> Values:
        """(resamplings, rows): how often each row is drawn."""
        name = split + self._parts.get(split, "")
        return _draws(name, len(self.splits[split]), self._resamples)


@lru_cache(maxsize=256)
def _draws(split: str, rows: int, resamples: int) -> Values:
    if not resamples:
        return np.ones((1, rows))
    generator = np.random.default_rng(zlib.crc32(split.encode()))
    return generator.multinomial(rows, np.full(rows, 1 / rows), resamples).astype(np.float64)


def pooled_mean(sample: Sample, splits: Collection[str], field: str) -> Values:
    """The mean over the rows of several splits, so that a larger split counts for more."""
    total = np.sum([sample.total(split, field) for split in splits], axis=0)
    return total / sum(len(sample.splits[split]) for split in splits)


def harmonic_mean(values: Iterable[Any]) -> Values:
    return 1 / np.mean(1 / np.maximum(list(values), 1e-12), axis=0)


class SampledBenchmark(Benchmark):
    """A `Benchmark` whose metrics are formulas of a `Sample`, so that they get intervals.

    Define `metrics` in place of `aggregate`, and keep its values as arrays:

        def metrics(self, sample, reference):
            forget, retain = sample.mean("forget", "nll"), sample.mean("retain", "nll")
            return {"gap": forget - retain, "forget": forget, "retain": retain}

    Neither the constructor nor `metrics` should read data, since a report may be written on a
    machine that has none.
    """

    @abstractmethod
    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        """Every metric. `reference` holds Retrain's or Original's scores of the same rows."""

    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        reference = None if retrain is None else Sample(matching_rows(retrain, examples))
        return {key: float(v[0]) for key, v in self.metrics(Sample(examples), reference).items()}


def matching_rows(
    reference: Sequence[ExampleScores], examples: Sequence[ExampleScores]
) -> list[ExampleScores]:
    """The reference's scores of the episodes that have been scored so far."""
    by_row = {(row["split"], row["row"]): row for row in reference}
    try:
        return [by_row[row["split"], row["row"]] for row in examples]
    except KeyError:
        raise ValueError("the reference model was scored on other rows than this one") from None
