"""Building a benchmark from its settings, and checking what it declares."""

import inspect
from collections.abc import Sequence

from search_spaces.errors import BadInput
from search_spaces.schema.components import Component
from trainables.benchmarks.requests.sequence import in_turn
from trainables.benchmarks.shared.versioned import VersionedBenchmark
from trainables.interfaces import Benchmark
from trainables.plugins.imports import check_arguments, load_implementation
from trainables.store.migrations import named_as_validation
from trainables.store.records import SCORING_VERSION, CellRecord


def open_benchmark(settings: Component, key_version: int = SCORING_VERSION) -> Benchmark:
    """Build a built-in or plug-in benchmark. A built-in one reads no data until it is asked to.

    Whatever computes metrics for a run folder must pass that folder's `key_version`.
    """
    cls = load_implementation(settings)
    if not (isinstance(cls, type) and issubclass(cls, Benchmark)) or inspect.isabstract(cls):
        raise BadInput(f"{settings.name} must subclass Benchmark and define its abstract methods")
    check_arguments(settings)
    benchmark = cls(**settings.arguments)
    if isinstance(benchmark, VersionedBenchmark):
        benchmark.key_version = key_version
        benchmark.use_scoring(key_version)
    return in_turn(benchmark, settings.definitions)


def reopen_benchmark(benchmark: Benchmark, settings: Component) -> Benchmark:
    """With other settings, and the same definitions of its metrics."""
    if isinstance(benchmark, VersionedBenchmark):
        return open_benchmark(settings, benchmark.key_version)
    return open_benchmark(settings)


def chosen_on_validation(benchmark: Benchmark, stored_cells: Sequence[CellRecord]) -> bool:
    """Whether the benchmark's objective is measured on validation rows.

    `stored_cells` are those of the run folder that is being continued. They answer for a plug-in
    that declares nothing, so that its sweep goes on as it began.
    """
    metric, declared = benchmark.objective.metric, benchmark.objective.validation
    headline = benchmark.headline or (metric,)
    if declared and headline[0] == metric:
        raise BadInput(
            f"the objective {metric} is a validation metric, so the benchmark's `headline` must "
            "begin with the test metric that cells are compared on"
        )
    if declared is not None:
        return declared
    if any(cell.chosen_on_validation and cell.metric == metric for cell in stored_cells):
        return True
    # A plug-in may count on the name alone, and would be compared on the wrong metric.
    if named_as_validation(metric, headline):
        raise BadInput(
            f"the benchmark does not say whether {metric} is a validation metric; give its "
            f"Objective validation=True to compare cells on {headline[0]}, or validation=False "
            f"to compare them on {metric}"
        )
    return False
