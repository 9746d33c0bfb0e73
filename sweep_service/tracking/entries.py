"""Metrics, tags and parameters, in the forms that MLflow accepts and can show."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.recovery import recovery_entries
from sweep_service.reporting.analysis.results import CellResult
from sweep_service.scheduling.robustness.recovery import PENDING
from trainables.store.hashing import digest
from trainables.store.records import History, Step
from trainables.store.redaction.urls import find_credentials, scrub

_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 250, 5000  # Within MLflow's limits.
_RECOVERY_PREFIXES = {"recovery": "recovery", "low": "recovery_low", "high": "recovery_high"}


class Point(NamedTuple):
    """One value of one metric. `time` is in seconds."""

    key: str
    value: float
    time: float
    step: int


def trial_points(history: History, skip: int) -> list[Point]:
    """The points of a trial's steps, but for its first `skip`."""
    keys = _metric_keys(name for step in history.steps for name in _step_values(step))
    return [
        Point(keys[name], legible(value), step.time, step.position)
        for step in history.steps[skip:]
        for name, value in _step_values(step).items()
    ]


def winner_points(result: CellResult) -> list[Point]:
    """The curves of a cell's winner, each of which ends in the mean that the report gives.

    An earlier point is the mean of the seeds that were scored there, which `seeds_scored` counts.
    """
    if not result.winner:
        return []
    ends = [run.steps[-1] for run in result.runs if run.steps]
    last = max((step.position for step in ends), default=result.cell.total)
    time = max((step.time for step in ends), default=result.winner.search.trial.created)
    scored = defaultdict(list)
    for run in result.runs if result.metrics else ():
        for step in run.steps:
            if step.metrics and step.position < last:
                scored[step.position].append(step)
    keys = _metric_keys(result.metrics)
    points = [Point("best_lr", result.lr, time, last)] if result.lr else []
    for position, steps in sorted(scored.items()):
        scores, when = [step.metrics or {} for step in steps], max(step.time for step in steps)
        points.append(Point("seeds_scored", len(steps), when, position))
        points += [
            Point(keys[name], legible(fmean(each[name] for each in scores)), when, position)
            for name in result.metrics
            if all(name in each for each in scores)
        ]
    if result.metrics:
        points.append(Point("seeds_scored", len(result.runs), time, last))
    means = result.metrics.items()
    return points + [Point(keys[name], legible(score.mean), time, last) for name, score in means]


def recovery_points(result: CellResult) -> list[Point]:
    """The winner's row of the table of recovery, once all its attacks have ended."""
    try:
        recoveries = result.recoveries
    except (BadInput, OSError):  # The stored rows cannot be read, as the findings say.
        return []
    if not result.runs or any(each.missing == PENDING for each in recoveries):
        return []
    values = {
        f"{prefix}/{entry['attack']}": entry[key]
        for entry in recovery_entries(recoveries)
        for key, prefix in _RECOVERY_PREFIXES.items()
        if entry[key] is not None
    }
    keys, end = _metric_keys(values), result.runs[0].steps[-1]
    return [Point(keys[name], legible(v), end.time, end.position) for name, v in values.items()]


def legible(value: float) -> float:
    """Keep three digits of a number that a browser writes with an exponent; leave any other.

    MLflow's tables cut a number after about six characters, so 5.99999e-12 would read as 5.9999.
    """
    has_exponent = math.isfinite(value) and not 1e-6 <= abs(value) < 1e21
    return float(f"{value:.2e}") if has_exponent else value


def as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """Tags or parameters for MLflow, without the credentials that an old manifest may hold."""
    return {
        valid_key(key): str(scrub(v) if any(find_credentials(v)) else v)[:_MAX_VALUE_LENGTH]
        for key, v in values.items()
        if v is not None
    }


def valid_key(name: str) -> str:
    """MLflow refuses some characters, and any key that is not a normalized relative path."""
    key = re.sub(r"[^\w\-. /]", "_", name)[:_MAX_KEY_LENGTH]
    is_valid = key == posixpath.normpath(key) != "." and not key.startswith(("/", ".."))
    return key if is_valid else re.sub(r"[./]|^$", "_", key)


def milliseconds(time: float) -> int:
    return int(time * 1000)


def _step_values(step: Step) -> dict[str, float]:
    costs = step.model_dump(include={"train_seconds", "score_seconds", "peak_bytes"})
    return step.logged | (step.metrics or {}) | {f"cost/{k}": v for k, v in costs.items() if v}


def _metric_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name's key in MLflow, where `len<5` and `len>5` must not both become `len_5`."""
    by_key: dict[str, str] = {}
    for name in dict.fromkeys(names):
        key = valid_key(name)
        by_key[f"{key[:200]}_{digest(name)[:6]}" if key in by_key else key] = name
    return {name: key for key, name in by_key.items()}
