"""Comparing cells: each pair's difference, and whether one cell is the clear winner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from search_spaces.schema.comparisons import NamedComparison
from search_spaces.schema.components import PlugIn
from sweep_service.reporting.analysis import intervals
from sweep_service.reporting.analysis.cell_sets import (
    CellSet,
    LabelledCell,
    comparison_sets,
    criterion_sets,
    sets_along,
    varying_axes,
)
from sweep_service.reporting.analysis.intervals import Difference, Interval, SeedScores
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.sample import SampledBenchmark, Values
from trainables.benchmarks.shared.resampling import decode_resamplings, resample_metrics
from trainables.store.folder import RunFolder
from trainables.store.old_formats.resamplings import read_resamplings

_MAX_CELLS_FOR_ALL_PAIRS = 6
_MAX_CELLS_FOR_NEIGHBOURS = 100
_Places = tuple[int, int]

Folders = Mapping[CellResult, RunFolder]
# Resampling is the slow part, and a completed trial's rows do not change. The inner key is a
# metric, with each of a winner's trials and the time and score of its last step.
_RESAMPLED = WeakKeyDictionary[RunFolder, dict[object, dict[int, Values]]]()


@dataclass(frozen=True)
class Comparison:
    """The differences in one metric among cells that were trained and scored on the same rows."""

    cells: CellSet
    metric: str
    pairs: list[tuple[LabelledCell, LabelledCell, Difference]]
    """In each pair the better mean is first, and the leader's pairs come first."""
    winner: CellResult | None
    """The cell whose lead over every other with a mean counts. There is none until all have
    finished without a failed trial, since the trial that is missing might have won. Nor is
    there one if the best cell is no better than Original."""
    why_rows_not_resampled: str
    """Empty if they were resampled."""
    single_seed_intervals: dict[CellResult, Interval]
    """A cell → the 95% bootstrap interval of its own score over rows, if it has just one seed."""
    adjusted_for: int
    """The number of pairs that the adjusted intervals allow for."""
    baseline: CellResult | None
    """If set, each pair is another cell and then this one, whichever has the better mean."""


def compare_cells(folder: RunFolder | Folders, group: CellGroup) -> Iterator[Comparison]:
    """Yield a comparison for each set of cells in which at least two have a mean.

    `folder` holds the cells' trials. For cells of several sweeps, it maps each to its own.
    """
    folders, cell_sets = _folders(folder, group), list(comparison_sets(group))
    sizes = list(map(_scored, cell_sets))
    # Pairs that are not shown count too, since the leader was picked from among them.
    pairs = sum(comb(size, 2) for size in sizes)
    for cell_set, size in zip(cell_sets, sizes, strict=True):
        if size > 1:
            yield _compare(folders, cell_set, pairs)


def compare_all(
    folder: RunFolder | Folders, group: CellGroup, cells: CellSet, neighbours: bool = False
) -> Comparison:
    """Compare the cells of one of the group's `criterion_sets`, whatever they differ in.

    The adjustment counts every pair in each such set. A cancelled cell is counted, but not shown.
    """
    pairs = sum(comb(_scored(each), 2) for each in criterion_sets(group))
    kept = CellSet(cells.title, [m for m in cells.members if m.result.is_ranked])
    return _compare(_folders(folder, group), kept, pairs, neighbours=neighbours)


def compare_across(folder: RunFolder | Folders, group: CellGroup) -> Iterator[Comparison]:
    """`compare_all` for each set; nothing if `compare_cells` gives the same."""
    cell_sets = criterion_sets(group)
    has_cancelled = any(result.metrics and not result.is_ranked for result in group.cells)
    if has_cancelled or len(cell_sets) < len(list(comparison_sets(group))):
        for cells in cell_sets:
            if sum(bool(result.metrics) and result.is_ranked for result in cells.results) > 1:
                yield compare_all(folder, group, cells, neighbours=True)


def compare_named(
    folder: RunFolder | Folders, group: CellGroup, named: Sequence[NamedComparison]
) -> Iterator[Comparison]:
    """The comparisons of `report.compare`. The adjustment counts the distinct pairs of them all."""
    wanted: list[tuple[CellSet, CellResult | None]] = []
    pairs = set[frozenset[CellResult]]()
    for entry in named:
        for cells in sets_along(group, entry.axes):
            scored = [result for result in cells.results if result.metrics]
            baselines = (result for result in scored if entry.is_baseline(result.cell.axes))
            baseline = next(baselines, None) if entry.against else None
            own = set(map(frozenset, combinations(scored, 2)))
            if entry.against:
                own = {pair for pair in own if baseline in pair}
            if own - pairs:
                wanted.append((cells, baseline))
                pairs |= own
    for cells, baseline in wanted:
        yield _compare(_folders(folder, group), cells, len(pairs), baseline, neighbours=True)


def _scored(cells: CellSet) -> int:
    return sum(bool(result.metrics) for result in cells.results)


def _folders(folder: RunFolder | Folders, group: CellGroup) -> Folders:
    return folder if isinstance(folder, Mapping) else dict.fromkeys(group.cells, folder)


def with_tuning(scores: SeedScores, result: CellResult) -> SeedScores:
    """Add what the cell's search says of how its winner was chosen."""
    ranking, spread = result.ranking, result.metrics[result.cell.metric].std or 0.0
    sound = [each for each in ranking.candidates if not each.fault]
    best = max((each.first_score for each in sound), default=0.0)
    completed = (run for run in ranking.searches if run.state == "completed")
    return replace(
        scores,
        tuning_gain=result.peak.gain if result.peak else 0.0,
        close_rates=max(1, sum(abs(best - ranking.score(run)) <= 3 * spread for run in completed)),
        finalists=max(1, sum(len(each.scores) == len(scores.final) for each in sound)),
    )


def _shown_pairs(
    ranked: Sequence[LabelledCell], baseline: CellResult | None, neighbours: bool
) -> list[_Places]:
    """Among many cells: the leader's pairs, and with `neighbours` those that differ in one axis."""
    results, pairs = [member.result for member in ranked], combinations(range(len(ranked)), 2)
    if baseline:
        place = results.index(baseline)
        return [(i, place) for i in range(len(ranked)) if i != place]
    if len(ranked) <= _MAX_CELLS_FOR_ALL_PAIRS:
        return list(pairs)
    if not neighbours or len(ranked) > _MAX_CELLS_FOR_NEIGHBOURS:
        return [(0, j) for j in range(1, len(ranked))]
    return [(i, j) for i, j in pairs if i == 0 or len(varying_axes([results[i], results[j]])) == 1]


def _compare(
    folders: Folders,
    cell_set: CellSet,
    comparisons: int,
    baseline: CellResult | None = None,
    neighbours: bool = False,
) -> Comparison:
    results = cell_set.results
    cell, better = results[0].cell, 1 if results[0].cell.mode == "max" else -1
    metric = cell.compared_metric
    ranked = [member for member in cell_set.members if member.result.metrics]
    ranked.sort(key=lambda member: -better * member.result.metrics[metric].mean)
    scores, why_not = _seed_scores(folders, [member.result for member in ranked], metric)
    scores = [with_tuning(s, member.result) for s, member in zip(scores, ranked, strict=True)]
    family = intervals.family_of(scores, comparisons, better)
    differences = {
        (i, j): intervals.paired_difference(scores[i], scores[j], family)
        for i, j in _shown_pairs(ranked, baseline, neighbours)
    }
    leads = (differences.get((0, j)) for j in range(1, len(ranked)))
    is_clear = all(lead and lead.sign == better for lead in leads)
    is_final = all(result.finished and not result.states["failed"] for result in results)
    pairs = [(ranked[i], ranked[j], gap) for (i, j), gap in differences.items() if gap]
    single_seed = {
        member.result: intervals.percentile_interval(*score.resampled.values())
        for member, score in zip(ranked, scores, strict=True)
        if score.resampled and len(score.resampled) == 1
    }
    leader = ranked[0].result
    winner = leader if is_clear and is_final and not leader.no_better_than_original else None
    return Comparison(cell_set, metric, pairs, winner, why_not, single_seed, comparisons, baseline)


class _CannotResample(Exception):
    """Its message tells the report's reader why the rows could not be resampled."""


def _seed_scores(
    folders: Folders, results: list[CellResult], metric: str
) -> tuple[list[SeedScores], str]:
    """Each winner's scores. If any winner's rows cannot be resampled, none are, and it says why."""
    finals = [{run.trial.seed: run.metrics[metric] for run in result.runs} for result in results]
    # A folder may be anyone's, so the plug-in code that it names is never imported.
    is_plugin = isinstance(results[0].cell.settings.benchmark, PlugIn)
    resample = _stored_resamplings if is_plugin else _compute_resamplings

    def cached(result: CellResult) -> dict[int, Values]:
        known = _RESAMPLED.setdefault(folders[result], {})
        key = (
            metric,
            *((run.trial.id, run.steps[-1].time, run.metrics[metric]) for run in result.runs),
        )
        if key not in known:
            known[key] = dict(resample(folders[result], result, metric))
        return known[key]

    try:
        resampled = list(map(cached, results))
    except _CannotResample as error:
        return list(map(SeedScores, finals)), str(error)
    return list(map(SeedScores, finals, resampled)), ""


def _stored_resamplings(
    folder: RunFolder, result: CellResult, metric: str
) -> Iterator[tuple[int, Values]]:
    backfilled = read_resamplings(folder.files, result.cell)
    for run in result.runs:
        stored = run.steps[-1].resampled or backfilled.get(run.trial.id, {})
        if not stored.get(metric):
            raise _CannotResample(
                "the trials stored no resamplings of them (the plug-in is no SampledBenchmark, "
                f"{metric} is not defined on every one, or an earlier release ran it, in which "
                "case `sweep resume` adds them)"
            )
        yield run.trial.seed, decode_resamplings(stored[metric])


def _compute_resamplings(
    folder: RunFolder, result: CellResult, metric: str
) -> Iterator[tuple[int, Values]]:
    """Apply a built-in benchmark's formulas, which read no data, to the stored rows' scores."""
    settings, version = result.cell.settings.benchmark, folder.manifest.key_version
    benchmark = cast(SampledBenchmark, open_benchmark(settings, version))
    reference = folder.reference_examples(result.cell, benchmark.aggregate)
    for run in result.runs:
        rows = folder.final_examples(result.cell, run.trial.id, benchmark.aggregate)
        recomputed = benchmark.aggregate(rows, reference).get(metric, np.nan)
        if not np.isclose(recomputed, run.metrics[metric]):
            raise _CannotResample("the stored rows no longer give the stored scores")
        if (values := resample_metrics(benchmark, rows, reference).get(metric)) is None:
            raise _CannotResample(f"{metric} is not defined on every resampling of them")
        yield run.trial.seed, values
