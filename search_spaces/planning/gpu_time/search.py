"""How many epochs and scorings a cell's search tends to take."""

from dataclasses import dataclass

from search_spaces.loading.cells import Cell
from search_spaces.planning.gpu_time.work import NotCounted
from search_spaces.schema.search import Search

# What pruning leaves of a search's epochs, and of its scorings at rungs and ends, by the rule and
# by whether the rates are a fixed grid. From replays of the recorded curves with eight slots.
_SHARES = {
    ("forecast", False): (65 / 110, 36 / 55),
    ("forecast", True): (33 / 80, 19 / 40),
    ("asha", False): (65 / 110, 27 / 44),
    ("asha", True): (39 / 80, 17 / 32),
}
# However well it prunes, about so many trials run to their end.
_FINISHERS = 2
# The race also repeats a rival now and then. From made-up scores with a noise of 0.01.
_RACE_FACTOR = 1.2


@dataclass(frozen=True)
class SearchCost:
    """Sums over a cell's trials, those on the other seeds included."""

    trials: float
    epochs: float
    scorings: float


def search_cost(cell: Cell) -> SearchCost:
    settings = cell.settings
    search, total, every = settings.search, settings.train.epochs, settings.train.score_every
    trials = cell.search_trials + search.typical_additions
    scores_only_at_end = search.pruning == "none" and every and every >= total
    at_rungs = rungs(search, total) if trials > 1 and not scores_only_at_end else set()
    regular = set(range(every, total, every) if every else ())
    between = (set(range(1, total)) if search.epoch == "best" else regular) - at_rungs

    epochs = scorings = 1.0
    if at_rungs and search.pruning != "none":
        is_grid = not search.finds_peak and search.sampler != "optuna"
        least = max(min(1, _FINISHERS / trials), min(at_rungs) / total)
        epochs, scorings = (max(least, share) for share in _SHARES[search.pruning, is_grid])
    repeats = (cell.planned_trials - trials) * (_RACE_FACTOR if search.race and trials > 1 else 1)
    searched = trials * (scorings * (len(at_rungs) + 1) + epochs * len(between))
    return SearchCost(
        trials=trials + repeats,
        epochs=(trials * epochs + repeats) * total,
        scorings=searched + repeats * (len(regular) + 1),
    )


def requests_cost(cell: Cell, requests: int, restart: bool) -> SearchCost:
    """For requests in turn. Each counts as a trial, and an epoch covers the rows of them all."""
    search, train = cell.settings.search, cell.settings.train
    if search.pruning == "asha":
        raise NotCounted("what ASHA saves over several requests is not known")
    trials = search_cost(cell).trials
    searches, total = cell.search_trials + search.typical_additions, train.epochs * requests
    every = train.score_every or train.epochs
    regular = {*range(every, total, every), *range(train.epochs, total + 1, train.epochs)}
    # Under the forecast such a trial has no rungs. Without pruning they draw its curve.
    draws_curve = search.pruning == "none" and searches > 1 and every < total
    at_rungs = rungs(search, total) - regular if draws_curve else set()
    return SearchCost(
        trials=trials * requests,
        epochs=trials * train.epochs * ((requests + 1) / 2 if restart else 1),
        scorings=trials * len(regular) + searches * len(at_rungs),
    )


def rungs(search: Search, total: int) -> set[int]:
    """The epochs, short of the last, after which the pruning rule has a trial scored."""
    forecast, asha = set(search.forecast_rungs(total)), set(search.asha_rungs(total))
    return {"forecast": forecast, "asha": asha, "none": forecast | asha}[search.pruning]
