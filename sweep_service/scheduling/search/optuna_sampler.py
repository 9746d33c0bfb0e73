"""`search.sampler: optuna`: choosing a cell's next trial by TPE.

No study is stored. Each suggestion comes from a new one, which is filled from the run folder's
records and seeded by their number, so that a resumed sweep draws what it would have drawn.
"""

import itertools
import math
import random
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from search_spaces.schema.learning_rates import round_lr
from search_spaces.schema.search import Range, Search
from sweep_service.scheduling.curves import Curve
from sweep_service.scheduling.ranking import point_key
from trainables.store.records import CellRecord, Trial

optuna.logging.set_verbosity(optuna.logging.ERROR)

# A learning rate, and a value for each key of `search.space`.
SearchPoint = tuple[float | None, dict[str, Any]]
Results = Sequence[tuple[Trial, Curve]]

_TPE_ATTEMPTS = 8
_RANDOM_ATTEMPTS = 1_000


def suggest_point(
    cell: CellRecord, results: Results, taken: Container[Hashable], count: int
) -> SearchPoint:
    """A point whose key is not `taken`, by TPE over the `results` of the `count` trials so far.

    TPE returns to its best points wherever the space is discrete. If it keeps to them, a new point
    is taken at random. The caller asks only while the space has one.
    """
    for lr, sampled in _candidates(cell, results, count):
        if point_key(lr, sampled) not in taken:
            break
    return lr, sampled


def _candidates(cell: CellRecord, results: Results, count: int) -> Iterator[SearchPoint]:
    search, space = cell.settings.search, _distributions(cell)
    seed = (cell.settings.seeds[0] * 100_003 + count) % 2**32
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=min(10, max(2, search.trials // 2))
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial, curve in results:
        if curve.state in ("completed", "pruned", "diverged"):
            study.add_trial(_frozen_trial(trial, curve, space))
    yield from (_from_params(search, study.ask(space).params) for _ in range(_TPE_ATTEMPTS))
    if choices := cell.search_choices():
        generator = random.Random(seed)
        shuffled = (generator.sample(options, len(options)) for options in choices.values())
        for lr, *values in itertools.product(*shuffled):
            yield lr, dict(zip(search.space, values, strict=True))
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    yield from (_from_params(search, study.ask(space).params) for _ in range(_RANDOM_ATTEMPTS))


def _from_params(search: Search, params: dict[str, Any]) -> SearchPoint:
    drawn = dict(params)
    lr = drawn.pop("lr", None)
    if isinstance(search.lr, Range):
        lr = min(max(round_lr(lr), search.lr.low), search.lr.high)
    return lr, drawn


def _distributions(cell: CellRecord) -> dict[str, distributions.BaseDistribution]:
    search = cell.settings.search
    space: dict[str, distributions.BaseDistribution] = {}
    for key, values in (({"lr": search.lr} if search.lr else {}) | search.space).items():
        if not isinstance(values, Range):
            space[key] = distributions.CategoricalDistribution(values)
        elif key != "lr" and cell.is_integer_setting(key, values):
            space[key] = distributions.IntDistribution(
                math.ceil(values.low), math.floor(values.high), values.log
            )
        else:
            space[key] = distributions.FloatDistribution(values.low, values.high, values.log)
    return space


def _frozen_trial(
    trial: Trial, curve: Curve, space: dict[str, distributions.BaseDistribution]
) -> optuna.trial.FrozenTrial:
    points = curve.points
    pruned = curve.state == "pruned"
    value = curve.final if curve.state == "completed" else -math.inf
    return optuna.trial.create_trial(
        state=TrialState.PRUNED if pruned else TrialState.COMPLETE,
        value=None if pruned else value,
        intermediate_values={point.done: point.score for point in points},
        params={key: trial.sampled.get(key, trial.lr) for key in space},
        distributions=space,
    )
