"""What each metric means, as its benchmark or task declared it."""

from search_spaces.schema.metrics import Metric, find_definition
from search_spaces.schema.tasks.figures import Figure, Plot
from sweep_service.scheduling.downstream import declared_views
from trainables.store.records import CellRecord


def metric_name(key: str) -> str:
    """A metric's name in a heading or a sentence."""
    return key.title() if key.isalpha() else key


def benchmark_definition(cell: CellRecord, key: str) -> Metric | None:
    """A built-in benchmark declares with its settings, so that older folders have them too.

    Of a metric that is not declared, the direction is still known if cells are chosen by it.
    """
    declared = find_definition(cell.definitions or cell.settings.benchmark.definitions, key)
    if key not in (cell.metric, cell.compared_metric) or (declared and declared.better):
        return declared
    use = "chose each cell's winner" if key == cell.metric else "cells are compared on"
    meaning = declared.meaning if declared else f"The metric that {use}"
    return Metric(name=key, meaning=meaning, better="higher" if cell.mode == "max" else "lower")


def is_declared(cell: CellRecord, key: str) -> bool:
    return bool(find_definition(cell.definitions or cell.settings.benchmark.definitions, key))


def task_definition(cell: CellRecord, task: str, key: str) -> Metric | None:
    """The task's own definition; or the benchmark's, if the task plots the benchmark's score."""
    declared = cell.tasks[task].definitions or cell.settings.tasks[task].definitions
    figures = (view for view in declared_views(cell, task) or () if isinstance(view, Figure))
    repeats = any(isinstance(plot, Plot) and not plot.y for f in figures for plot in f.plots)
    return find_definition(declared, key) or (benchmark_definition(cell, key) if repeats else None)


def describe(metric: Metric) -> str:
    """Such as `The share of facts recalled. Higher is better.`"""
    direction = f" {metric.better.title()} is better." if metric.better else ""
    return f"{metric.meaning.rstrip('.')}.{direction}"


def as_phrase(metric: Metric) -> str:
    """Such as `the share of facts recalled; higher is better`. An acronym keeps its capitals."""
    text = metric.meaning.rstrip(".")
    text = text if text[1:2].isupper() else text[:1].lower() + text[1:]
    return text + (f"; {metric.better} is better" if metric.better else "")
