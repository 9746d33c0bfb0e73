"""The trials that repeat a cell's finalists."""

from collections.abc import Iterator
from itertools import count

from sweep_service.scheduling.race import Finalist
from sweep_service.scheduling.ranking import CellRanking
from trainables.store.records import Trial


def next_repeat(ranking: CellRanking) -> Trial | None:
    """The next run of a finalist on another seed, or else one that gives a winner its weights."""
    return next((_repeat(ranking, *pair) for pair in _due_repeats(ranking)), None)


def _due_repeats(ranking: CellRanking) -> Iterator[tuple[Finalist, int]]:
    settings = ranking.cell.settings
    if ranking.races:
        yield from ranking.race.next_seeds(settings.search.confirm_top)
    else:
        for finalist in ranking.finalists:
            yield from ((finalist, seed) for seed in finalist.unstarted(settings.seeds))
    if ranking.unfinished:
        return
    for winner in ranking.contenders or filter(None, [ranking.winner]):
        # It lacks a seed's weights if it counts with an earlier epoch, or was not expected to win.
        kept = {run.trial.seed for run in winner.runs if not run.weights_dropped}
        yield from ((winner, seed) for seed in settings.seeds if seed not in kept)


def _repeat(ranking: CellRanking, finalist: Finalist, seed: int) -> Trial:
    search, stop_at = finalist.search.trial, finalist.stop_at
    every = ranking.cell.settings.train.score_every
    name = f"{search.id}{f'-epoch{stop_at}' if stop_at else ''}-seed{seed}"
    names = (name + "-again" * times for times in count())
    return Trial(
        id=next(name for name in names if name not in ranking.runs),
        stage="confirm",
        seed=seed,
        confirms=search.id,
        total=stop_at or search.total,
        stops_early=bool(stop_at),
        # Nothing is decided at a repeat's rungs, so it is scored only as `train.score_every` asks.
        score_at=tuple(range(every, search.total, every)) if every else (),
        **search.model_dump(include={"cell", "version", "lr", "sampled"}),
    )
