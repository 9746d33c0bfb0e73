"""Whether one cell's lead over another is more than noise."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np

from search_spaces.settings import PlugIn
from sweep_service.reporting.families import Family, Member, rivals
from sweep_service.reporting.late_resamplings import late_resamplings
from sweep_service.reporting.results import TIE, CellResult, Group
from trainables.benchmarks.resampling import RESAMPLES, decoded, resamplings
from trainables.benchmarks.sample import SampledBenchmark, Values
from trainables.plugins import open_benchmark
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord
from trainables.store.unverified import final_examples

# In a larger family, only the leader is compared with the others.
_MOST_IN_ALL_PAIRS = 6

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scores:
    """Of one winner, by seed."""

    final: dict[int, float]
    resampled: dict[int, Values] | None = None
    """For each resampling of the rows, which is the same for every model."""


@dataclass(frozen=True)
class Difference:
    """First minus second, over the seeds that both completed. Intervals are at 95%."""

    seeds: int
    mean: float
    resampled: tuple[str, ...]
    bootstrap: Interval | None
    t: Interval | None

    @property
    def sign(self) -> int:
        """1 or -1 if both intervals lie on that side of zero, else 0."""
        if not (self.bootstrap and self.t):
            return 0
        ends = (*self.bootstrap, *self.t)
        # Seeds that change nothing are one seed, unless the rows show the noise.
        if max(ends) - min(ends) < TIE and "rows" not in self.resampled:
            return 0
        return (min(ends) > TIE) - (max(ends) < -TIE)


@dataclass(frozen=True)
class Contest:
    """Cells trained and scored on the same rows. In each pair, the better mean is first."""

    title: str
    metric: str
    pairs: list[tuple[Member, Member, Difference]]
    winner: CellResult | None
    """The cell that is told apart from every other with a mean, once all have finished."""
    fallback: str
    """Why rows were not resampled; empty if they were."""
    over_rows: dict[str, Interval]
    """By cell id, for the winners that have one seed: the interval of the score itself."""


def chosen_on_validation(cell: CellRecord) -> bool:
    words = set(re.split(r"[\W_]+", cell.metric.lower()))
    return cell.metric != cell.headline[0] and bool(words & {"val", "validation"})


def compared_metric(cell: CellRecord) -> str:
    """The main metric, unless only the objective's direction is known."""
    return cell.headline[0] if chosen_on_validation(cell) else cell.metric


def difference(first: Scores, second: Scores) -> Difference | None:
    seeds = sorted(first.final.keys() & second.final.keys())
    if not seeds:
        return None
    count, gaps = len(seeds), np.array([first.final[each] - second.final[each] for each in seeds])
    mean, drawn, t = float(gaps.mean()), gaps[None], None
    resampled: tuple[str, ...] = ()
    if count > 1:
        from scipy.special import stdtrit

        margin = float(stdtrit(count - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(count))
        resampled, t = ("seeds",), (mean - margin, mean + margin)
    if first.resampled and second.resampled:
        drawn = np.stack([first.resampled[each] - second.resampled[each] for each in seeds], 1)
        resampled += ("rows",)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    bootstrap = _central((weights * drawn).sum(1) / count) if resampled else None
    return Difference(count, mean, resampled, bootstrap, t)


def fields(group: Group) -> Iterator[Family]:
    """The sets of cells that are compared. Those that forget different things never are."""
    for family in rivals(group):
        alike = defaultdict(list)
        for member in family.members:
            alike[member.result.cell.settings.benchmark.model_dump_json()].append(member)
        yield from (Family(family.title, members) for members in alike.values())


def contests(folder: RunFolder, group: Group) -> Iterator[Contest]:
    for field in fields(group):
        if sum(bool(each.result.metrics) for each in field.members) > 1:
            yield _contest(folder, field.title, field.members)


def _contest(folder: RunFolder, title: str, members: Sequence[Member]) -> Contest:
    cell = members[0].result.cell
    metric, better = compared_metric(cell), 1 if cell.mode == "max" else -1
    ranked = sorted(
        (each for each in members if each.result.metrics),
        key=lambda each: -better * each.result.metrics[metric].mean,
    )
    try:
        scores, fallback = [_resampled(folder, each.result, metric) for each in ranked], ""
    except _RowsUnavailable as error:
        scores, fallback = [Scores(_finals(each.result, metric)) for each in ranked], str(error)
    found = {
        (i, j): difference(scores[i], scores[j])
        for i, j in combinations(range(len(ranked)), 2)
        if i == 0 or len(ranked) <= _MOST_IN_ALL_PAIRS
    }
    clear = all(each and each.sign == better for (i, _), each in found.items() if i == 0)
    settled = all(each.result.finished and not each.result.states["failed"] for each in members)
    pairs = [(ranked[i], ranked[j], each) for (i, j), each in found.items() if each]
    leader = ranked[0].result
    over_rows = {
        member.result.cell.id: _central(*own.resampled.values())
        for member, own in zip(ranked, scores, strict=True)
        if own.resampled and len(own.resampled) == 1
    }
    winner = leader if clear and settled else None
    return Contest(title, metric, pairs, winner, fallback, over_rows)


def _central(draws: Values) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


class _RowsUnavailable(Exception):
    pass


def _finals(result: CellResult, metric: str) -> dict[int, float]:
    return {run.trial.seed: run.metrics[metric] for run in result.runs}


def _resampled(folder: RunFolder, result: CellResult, metric: str) -> Scores:
    is_plug_in = isinstance(result.cell.settings.benchmark, PlugIn)
    draws = _stored(folder, result, metric) if is_plug_in else _computed(folder, result, metric)
    finals = _finals(result, metric)
    return Scores(finals, dict(zip(finals, draws, strict=True)))


def _stored(folder: RunFolder, result: CellResult, metric: str) -> list[Values]:
    """A folder may be anyone's, so the code that it names is never imported."""
    late = late_resamplings(folder, result.cell)
    stored = [(e.steps[-1].resampled or late.get(e.trial.id, {})).get(metric) for e in result.runs]
    if not all(stored):
        raise _RowsUnavailable(
            "the trials stored no resamplings of them (the plug-in is no SampledBenchmark, "
            f"{metric} is not defined on every one, or an earlier release ran it, in which case "
            "`sweep resume` adds them)"
        )
    return list(map(decoded, filter(None, stored)))


def _computed(folder: RunFolder, result: CellResult, metric: str) -> list[Values]:
    """With a built-in benchmark's formulas, which read no data."""
    cell, draws = result.cell, []
    benchmark = cast(SampledBenchmark, open_benchmark(cell.settings.benchmark))
    against = cell.references.get(cell.against)
    scored_by = against.scored_by if against else None
    reference = (
        final_examples(folder, scored_by, benchmark.aggregate, scored_by) if scored_by else None
    )
    for run in result.runs:
        rows = final_examples(folder, run.trial.id, benchmark.aggregate, scored_by)
        again = benchmark.aggregate(rows, reference).get(metric, np.nan)
        if not np.isclose(again, run.metrics[metric]):
            raise _RowsUnavailable("the stored rows no longer give the stored scores")
        if (values := resamplings(benchmark, rows, reference).get(metric)) is None:
            raise _RowsUnavailable(f"{metric} is not defined on every resampling of them")
        draws.append(values)
    return draws
