"""What each metric means, as its benchmark or task declared it."""

from search_spaces.schema.metrics import Metric, find_definition
from trainables.store.records import CellRecord


def metric_name(key: str) -> str:
    """A metric's name in a heading or a sentence."""
    return key.title() if key.isalpha() else key


def benchmark_definition(cell: CellRecord, key: str) -> Metric | None:
    """A built-in benchmark declares with its settings, so that older folders have them too.

    Of a metric that is not declared, the direction is still known if cells are chosen by it.
    """
    if declared := find_definition(cell.definitions or cell.settings.benchmark.definitions, key):
        return declared
    if key in (cell.metric, cell.compared_metric):
        use = "chose each cell's winner" if key == cell.metric else "cells are compared on"
        better = "higher" if cell.mode == "max" else "lower"
        return Metric(name=key, meaning=f"The metric that {use}", better=better)
    return None


def task_definition(cell: CellRecord, task: str, key: str) -> Metric | None:
    """The task's own definition, or else the benchmark's, whose metrics a task may repeat."""
    declared = cell.tasks[task].definitions or cell.settings.tasks[task].definitions
    return find_definition(declared, key) or benchmark_definition(cell, key)


def describe(metric: Metric) -> str:
    """Such as `The share of facts recalled. Higher is better.`"""
    return f"{metric.meaning}." + (f" {metric.better.title()} is better." if metric.better else "")
