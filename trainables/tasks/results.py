"""Running a task, and holding its results to what `Task` promises."""

import json
import math
from collections.abc import Iterable, Iterator
from operator import index, methodcaller
from statistics import fmean
from typing import Any

from transformers import set_seed

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.attacks import Attack
from trainables.task import TargetModel, Task, TaskResult


def task_results(
    task: Task, target: TargetModel, done: int = 0, epoch: int | None = None
) -> Iterator[TaskResult]:
    """The results after the first `done`, the last of which was at `epoch`."""
    set_seed(target.seed)
    results = task.resume(target, done) if done else task.run(target)
    if not isinstance(results, Iterable) or isinstance(results, dict):
        raise BadInput(f"run returned {type(results).__name__}; it must `yield` each TaskResult")
    remaining, number = iter(results), done
    for number, result in enumerate(remaining, done + 1):
        result = _with_plain_values(result)
        for attack in task.attacks:
            for each in filter(None, (attack, attack.on_validation)):
                _check_rows(each, result)
        if number > 1 and not _follows(result.epoch, epoch):
            raise BadInput(
                f"a result with epoch={result.epoch} follows one with epoch={epoch}; "
                "give every result a higher epoch than the last, or give none an epoch"
            )
        # Storing the last result completes the trial, after which any others would be lost.
        if number == task.units and next(remaining, None) is not None:
            raise BadInput(f"run yields more results than its `units`, {task.units}; raise that")
        epoch = result.epoch
        yield result
    if not number:
        raise BadInput("run yielded nothing; it must `yield` each TaskResult, and not `return` it")


def _with_plain_values(result: Any) -> TaskResult:
    """NumPy's and torch's values become Python's, so that they can be stored and a NaN is found."""
    if not isinstance(result, TaskResult):
        raise BadInput(f"run yielded {type(result).__name__}; yield TaskResult(metrics)")
    try:
        metrics = {str(name): float(value) for name, value in result.metrics.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise BadInput(
            "a result's metrics must map each name to one number; put all else in its examples"
        ) from None
    try:
        rows = json.dumps([{**row} for row in result.examples], default=methodcaller("tolist"))
    except (AttributeError, TypeError, ValueError) as error:
        raise BadInput(
            f"a result's examples must be a list of dicts of JSON-like values or arrays: {error}"
        ) from None
    try:
        epoch = None if result.epoch is None else index(result.epoch)
    except TypeError:
        raise BadInput(f"a result's epoch must be a whole number, not {result.epoch!r}") from None
    return TaskResult(metrics, json.loads(rows), epoch)


def _check_rows(attack: Attack, result: TaskResult) -> None:
    """An interval over the rows is one for the metric only if the metric is their mean."""
    metric = result.metrics.get(attack.metric, math.nan)
    if not attack.values or not math.isfinite(metric):
        return
    rows = attack.rows(result.examples)
    about = f"the attack '{attack.name}' reads '{attack.values}' from the examples"
    if not rows or not all(isinstance(value, int | float) for _, value in rows):
        raise BadInput(f"{about}, so each result with {attack.metric} must hold such numbers")
    names = [row for row, _ in rows]
    if not all(isinstance(row, int | str) for row in names) or len(set(names)) < len(names):
        raise BadInput(f"{about}; give each a `row` of its own, or narrow them with `where`")
    mean = fmean(value for _, value in rows)
    if math.isfinite(mean) and not math.isclose(mean, metric, rel_tol=1e-4, abs_tol=1e-6):
        raise BadInput(
            f"{about}, whose mean is {mean:g}, but {attack.metric} is {metric:g}; "
            "leave `values` out if the metric is no mean over rows"
        )


def _follows(epoch: int | None, previous: int | None) -> bool:
    return epoch is previous if epoch is None or previous is None else epoch > previous
