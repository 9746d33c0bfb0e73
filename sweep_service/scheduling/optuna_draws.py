"""A cell's Optuna study, as a view of its records."""

import math
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from search_spaces.documents import leaves
from search_spaces.errors import BadInput
from search_spaces.search import Range, rounded
from sweep_service.scheduling.curves import Curve
from trainables.store.records import CellRecord, History

optuna.logging.set_verbosity(optuna.logging.ERROR)


def draw(
    cell: CellRecord, searches: Sequence[History], curves: Sequence[Curve]
) -> tuple[float | None, dict[str, Any]]:
    """The next rate and further settings, by TPE over the trials so far."""
    search, space = cell.settings.search, _space(cell)
    sampler = optuna.samplers.TPESampler(
        seed=(cell.settings.seeds[0] * 100_003 + len(searches)) % 2**32,
        n_startup_trials=min(10, max(2, search.trials // 2)),
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for history, curve in zip(searches, curves, strict=True):
        if history.state in ("completed", "pruned", "diverged"):
            study.add_trial(_as_optuna(history, curve, space))
    drawn = dict(study.ask(space).params)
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
        elif key != "lr" and _is_whole(cell, key, values):
            space[key] = distributions.IntDistribution(
                math.ceil(values.low), math.floor(values.high), values.log
            )
        else:
            space[key] = distributions.FloatDistribution(values.low, values.high, values.log)
    return space


def _is_whole(cell: CellRecord, key: str, values: Range) -> bool:
    """Whether the setting is an integer: by its value or, as that may be unset, by its schema."""
    if type(dict(leaves(cell.trial_settings({}).model_dump())).get(key)) is int:
        return True
    if not (values.low.is_integer() and values.high.is_integer()):
        return False
    try:
        cell.trial_settings({key: values.low + 0.5})
    except BadInput:
        return True
    return False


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
