"""A cell's Optuna study, as a view of its records."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from search_spaces.search import Range, Search, rounded
from sweep_service.scheduling.curves import Curve
from trainables.store.records import CellRecord, History

optuna.logging.set_verbosity(optuna.logging.ERROR)

# A rate, and the further settings.
Point = tuple[float | None, dict[str, Any]]

_TPE_ATTEMPTS = 8
_RANDOM_ATTEMPTS = 1_000


def draw(cell: CellRecord, searches: Sequence[History], curves: Sequence[Curve]) -> Point:
    """A point that no trial has run or is running, by TPE over the trials so far.

    TPE returns to its best points wherever the space is discrete. If it keeps to them, a new point
    is taken at random. The caller asks only while the space has one.
    """
    taken = {(each.trial.lr, frozenset(each.trial.sampled.items())) for each in searches}
    for lr, sampled in _candidates(cell, searches, curves):
        if (lr, frozenset(sampled.items())) not in taken:
            break
    return lr, sampled


def _candidates(
    cell: CellRecord, searches: Sequence[History], curves: Sequence[Curve]
) -> Iterator[Point]:
    search, space = cell.settings.search, _space(cell)
    seed = (cell.settings.seeds[0] * 100_003 + len(searches)) % 2**32
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=min(10, max(2, search.trials // 2))
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for history, curve in zip(searches, curves, strict=True):
        if history.state in ("completed", "pruned", "diverged"):
            study.add_trial(_as_optuna(history, curve, space))
    yield from (_point(search, study.ask(space).params) for _ in range(_TPE_ATTEMPTS))
    if choices := cell.search_choices():
        generator = random.Random(seed)
        shuffled = (generator.sample(each, len(each)) for each in choices.values())
        for lr, *values in itertools.product(*shuffled):
            yield lr, dict(zip(search.space, values, strict=True))
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    yield from (_point(search, study.ask(space).params) for _ in range(_RANDOM_ATTEMPTS))


def _point(search: Search, params: dict[str, Any]) -> Point:
    drawn = dict(params)
    lr = drawn.pop("lr", None)
    if isinstance(search.lr, Range):
        lr = min(max(rounded(lr), search.lr.low), search.lr.high)
    return lr, drawn


def _space(cell: CellRecord) -> dict[str, distributions.BaseDistribution]:
    search = cell.settings.search
    space: dict[str, distributions.BaseDistribution] = {}
    for key, values in (({"lr": search.lr} if search.lr else {}) | search.space).items():
        if not isinstance(values, Range):
            space[key] = distributions.CategoricalDistribution(values)
        elif key != "lr" and cell.is_whole(key, values):
            space[key] = distributions.IntDistribution(
                math.ceil(values.low), math.floor(values.high), values.log
            )
        else:
            space[key] = distributions.FloatDistribution(values.low, values.high, values.log)
    return space


def _as_optuna(
    history: History, curve: Curve, space: dict[str, distributions.BaseDistribution]
) -> optuna.trial.FrozenTrial:
    points = curve.points
    pruned = history.state == "pruned"
    value = points[-1].score if history.state == "completed" else -math.inf
    return optuna.trial.create_trial(
        state=TrialState.PRUNED if pruned else TrialState.COMPLETE,
        value=None if pruned else value,
        intermediate_values={point.done: point.score for point in points},
        params={key: history.trial.sampled.get(key, history.trial.lr) for key in space},
        distributions=space,
    )
