"""Checking per-example scores that have no checksum, against the metrics stored with them."""

import math
from collections.abc import Callable, Mapping

from trainables.store.records import Rows, Step

Aggregate = Callable[[Rows, Rows | None], Mapping[str, float]]
"""A benchmark's `aggregate`: a model's rows and its reference model's → metrics."""


def first_differing_metric(
    step: Step, rows: Rows, reference: Rows | None, aggregate: Aggregate
) -> str | None:
    """The name of a metric of `step` that `rows` do not give.

    A file that was cut at the end of a line shows in no other way.
    """
    try:
        metrics = aggregate(rows, reference)
    except (LookupError, ValueError, ArithmeticError):  # A whole split is gone.
        metrics = {}
    for name, stored in (step.metrics or {}).items():
        if not math.isclose(metrics.get(name, math.nan), stored, rel_tol=1e-6, abs_tol=1e-9):
            return name
    return None
