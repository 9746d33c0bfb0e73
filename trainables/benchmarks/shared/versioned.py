"""Benchmarks whose metrics have been redefined since a release."""

from abc import abstractmethod

from trainables.interfaces import Benchmark
from trainables.store.records import SCORING_VERSION


class VersionedBenchmark(Benchmark):
    """A benchmark that can still compute its metrics as an earlier version of the scoring did.

    A run folder is scored for good under the version that its keys carry. It therefore keeps its
    numbers, and the trials that are added to it compare with the earlier ones.
    """

    key_version: int = SCORING_VERSION
    """The version that it was opened with."""

    @abstractmethod
    def use_scoring(self, version: int) -> None:
        """Take that version's definitions. It is called once, just after the constructor."""
