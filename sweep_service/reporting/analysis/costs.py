"""The time and memory that trials took, and what pruning saved."""

from collections.abc import Iterable

from sweep_service.reporting.analysis.results import CellResult
from sweep_service.scheduling.ranking import hyperparameter_key
from trainables.store.records import History


def train_seconds(*runs: History) -> float:
    return sum(sum(step.train_seconds for step in run.steps) for run in runs)


def score_seconds(run: History) -> float:
    return sum(step.score_seconds for step in run.steps)


def total_seconds(runs: Iterable[History]) -> float:
    return sum(step.train_seconds + step.score_seconds for run in runs for step in run.steps)


def peak_gib(runs: Iterable[History]) -> float | None:
    peaks = (step.peak_bytes / 2**30 for run in runs for step in run.steps if step.peak_bytes)
    return max(peaks, default=None)


def units_run(runs: Iterable[History]) -> int:
    return sum(run.done + run.repeated_units for run in runs)


def units_saved(result: CellResult) -> int:
    """What training each pruned rate once to its end would have taken, less what it did take."""
    searches = result.ranking.searches
    stopped = (run for run in searches if run.state == "pruned" or run.repeated_units)
    keys = {hyperparameter_key(run.trial) for run in stopped}
    spent = units_run(run for run in searches if hyperparameter_key(run.trial) in keys)
    return result.cell.total * len(keys) - spent


def seconds_saved(result: CellResult) -> float:
    """Estimate the training time saved, at the cell's mean pace: some pruned trials never began."""
    runs = result.ranking.histories
    return train_seconds(*runs) / max(1, sum(run.done for run in runs)) * units_saved(result)
