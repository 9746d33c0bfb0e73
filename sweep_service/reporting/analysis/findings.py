"""What a sweep found, in a few plain sentences that claim no more than its intervals do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from sweep_service.reporting.analysis.cell_sets import CellSet, criterion_sets
from sweep_service.reporting.analysis.definitions import (
    as_phrase,
    benchmark_definition,
    is_declared,
    metric_name,
)
from sweep_service.reporting.analysis.differences import Comparison, Folders, compare_all
from sweep_service.reporting.analysis.recovery import recovery_findings
from sweep_service.reporting.analysis.results import (
    NO_BETTER,
    TIE_TOLERANCE,
    CellGroup,
    CellResult,
    Results,
)
from sweep_service.reporting.analysis.task_findings import task_findings
from sweep_service.reporting.analysis.warnings import shared_retrain_warnings
from sweep_service.scheduling.selection import apply_sign
from trainables.rescoring.notices import old_scoring_warnings
from trainables.rescoring.own_balance import earlier_balance_warnings
from trainables.store.folder import RunFolder
from trainables.store.old_formats.shared_references import wrongly_shared_references
from trainables.store.records import DROPPED_CONTEXT

# With more sets of cells than this that cannot be compared, the rest are left to the tables.
_MAX_SETS = 4
_MAX_NAMES = 3
_ROLES = {
    "original": "Original ({}, the model before the method)",
    "retrain": "Retrain ({}, a model that never saw the forget set)",
}


def findings(results: Results) -> list[str]:
    """The leader, whether its lead counts, how it stands to the references, and reasons for doubt.

    Each entry is a sentence or two of plain text, which holds the cells' names unescaped. It can
    be called while the sweep runs: rows are resampled only for cells that have all finished, and
    once for each `RunFolder` object.

    Example:
        print(*findings(Results(RunFolder("runs/smoke"))), sep="\\n")
    """
    about_cells = leader_findings(
        results.folder, results.groups, lambda leader: task_findings(results, leader)
    )
    return [
        *_state_findings(results),
        *about_cells,
        *caveats(results.cells, _sweep_doubts(results)),
    ]


def leader_findings(
    folder: RunFolder | Folders,
    groups: Sequence[CellGroup],
    more_about: Callable[[CellResult], Iterator[str]] = lambda leader: iter(()),
) -> Iterator[str]:
    """For each set of cells that can be compared, what is known of its leader."""
    all_sets = [(group, cells) for group in groups for cells in criterion_sets(group, groups)]
    sets = [(group, cells) for group, cells in all_sets if _ranked(cells)]
    if not sets:
        is_over = all(r.finished or r.cancelled for group in groups for r in group.cells)
        yield "No cell has a mean score" + (", so nothing won." if is_over else " yet.")
    if len(all_sets) > 1 and sets:
        yield (
            f"The cells form {len(all_sets)} sets that differ in their rows, models or objective, "
            "and are compared only within a set."
        )
    for group, cells in sets[:_MAX_SETS]:
        leader = _ranked(cells)[0]
        sentences = [_leader(cells), _lead(folder, group, cells), _references(group, cells)]
        under_attack = list(recovery_findings(_ranked(cells)))
        if len(all_sets) == 1:
            yield from filter(None, [*sentences, _definition(leader), *under_attack])
            yield from more_about(leader)
        else:
            scope = f"{cells.title}: " if cells.title and len(cells.members) > 1 else ""
            yield scope + " ".join(filter(None, [*sentences, *under_attack]))
    if len(all_sets) > 1:
        shown = (_definition(_ranked(cells)[0]) for _, cells in sets[:_MAX_SETS])
        yield from filter(None, dict.fromkeys(shown))
    if (left := len(sets) - _MAX_SETS) > 0:
        yield f"The report's tables hold {_count(left, 'more set')}."


def caveats(cells: Sequence[CellResult], more: Sequence[str] = ()) -> Iterator[str]:
    """One sentence on all that undermines the main table; none if nothing does."""
    tests: dict[str, Callable[[CellResult], object]] = {
        "a cancelled search": lambda r: r.cancelled and not r.finished,
        "no winner": lambda r: r.finished and not r.winner,
        "no mean after a lost seed": lambda r: r.lost,
        "a winning rate that did not hold on every seed": lambda r: (
            r.winner and r.winner.fault and not r.lost
        ),
        "a failed trial": lambda r: r.states["failed"],
        f"a score {NO_BETTER}'s": lambda r: r.finished and r.no_better_than_original,
        "a best rate at the edge of those tried": lambda r: r.finished and r.ranking.edge(r.lr),
        "rows dropped from the context": lambda r: any(
            step.exhibits.get(DROPPED_CONTEXT) for run in r.runs for step in run.steps
        ),
        "one seed only": lambda r: len(r.cell.settings.seeds) == 1,
        "scores flattered by tuning on the test rows": lambda r: (
            r.cell.settings.search.size > 1 and not r.cell.chosen_on_validation
        ),
        "a reduced evaluation, not comparable with published ones": lambda r: r.cell.reduced,
    }
    notes = []
    for note, holds in tests.items():
        if found := [result for result in cells if holds(result)]:
            notes.append(note if len(found) == len(cells) else f"{note} in {_names(found)}")
    if notes := [*notes, *more]:
        yield f"Reasons for doubt: {'; '.join(notes)}."


def _state_findings(results: Results) -> Iterator[str]:
    if results.outcome == "failed":
        yield "The sweep failed, so its results are incomplete."
    if results.outcome:
        return
    cells = [result for result in results.cells if not result.cancelled]
    done = sum(result.finished for result in cells)
    budget = results.spent_budget
    state = f"{budget} ended the sweep early" if budget else "The sweep is unfinished"
    if not cells:
        yield "Every cell was cancelled."
    elif done < len(cells):
        yield f"{state}: {done} of {_count(len(cells), 'cell')} finished, so scores may change."
    else:
        yield f"{state}: every cell has finished, but not every task or reference model."


def _sweep_doubts(results: Results) -> list[str]:
    manifest, cells = results.manifest, results.folder.cells
    doubts = {
        "a task or a reference model failed": any(
            not r.trial.runs_method for r in results.failures
        ),
        "cells that were dropped are not ranked or adjusted for": bool(manifest.dropped_cells),
        "the benchmark warns of its rows": any(cell.cautions for cell in manifest.cells),
        "a reference model may not suit every cell": any(
            chain(shared_retrain_warnings(results), wrongly_shared_references(manifest.cells))
        ),
        "an earlier release gave these scores": any(
            chain(old_scoring_warnings(manifest), earlier_balance_warnings(manifest))
        ),
        "results from before a plug-in was edited do not count": any(
            cell.id in cells for cell in manifest.earlier_versions
        ),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def _ranked(cells: CellSet) -> list[CellResult]:
    """The cells with a mean, the best first. A cancelled cell has only its best so far."""
    scored = [
        result
        for result in cells.results
        if result.cell.compared_metric in result.metrics
        if result.is_ranked
    ]
    return sorted(scored, key=lambda result: -apply_sign(result.cell, _score(result)))


def _score(result: CellResult) -> float:
    return result.metrics[result.cell.compared_metric].mean


def _tied(cells: CellSet) -> list[CellResult]:
    ranked = _ranked(cells)
    return [result for result in ranked if abs(_score(result) - _score(ranked[0])) < TIE_TOLERANCE]


def _leader(cells: CellSet) -> str:
    ranked, tied = _ranked(cells), _tied(cells)
    cell = ranked[0].cell
    metric, score = metric_name(cell.compared_metric), _number(_score(ranked[0]))
    so_far = "" if _have_finished(cells) else " so far"
    seeds = _count(len(ranked[0].runs), "seed")
    if len(cells.members) == 1:
        better = "higher" if cell.mode == "max" else "lower"
        return f"{cell.title} scores {score} in {metric}{so_far} ({seeds}; {better} is better)."
    best = f"the {'highest' if cell.mode == 'max' else 'lowest'} {metric}"
    among = _count(len(ranked), "cell")
    among += "" if len(ranked) == len(cells.members) else " that can be ranked"
    if len(tied) > 1:
        return f"No cell leads{so_far}: {_names(tied)} tie for {best} of {among}, {score}."
    if len(ranked) == 1:
        return f"Only {cell.title} can be ranked{so_far}, with {score} in {metric} ({seeds})."
    return f"{cell.title} has {best} of {among}{so_far}: {score} ({seeds})."


def _lead(folder: RunFolder | Folders, group: CellGroup, cells: CellSet) -> str:
    """The margin over the runner-up, and whether it counts."""
    ranked = _ranked(cells)
    if len(ranked) < 2 or len(_tied(cells)) > 1:
        return ""
    leader, second = ranked[:2]
    margin = f"{_number(abs(_score(leader) - _score(second)), exact=True)} over {second.cell.title}"
    if not _have_finished(cells):
        return f"Its lead of {margin} is not tested until the cells have finished."
    if min(len(leader.runs), len(second.runs)) < 2:
        return f"Its lead of {margin} may be noise: one seed cannot tell cells apart."
    return _verdict(compare_all(folder, group, cells), ranked, margin)


def _verdict(comparison: Comparison, ranked: Sequence[CellResult], margin: str) -> str:
    leader, *rivals = ranked
    gaps = {other.result: gap for first, other, gap in comparison.pairs if first.result is leader}
    better = 1 if leader.cell.mode == "max" else -1
    close = [rival for rival in rivals if rival not in gaps or gaps[rival].sign != better]
    if not ((gap := gaps.get(rivals[0])) and gap.adjusted):
        return f"Its lead of {margin} may be noise: the two share fewer than two seeds."
    low, high = sorted(better * end for end in gap.adjusted)
    interval = f"adjusted 95% interval {_number(low, '+', True)} to {_number(high, '+', True)}"
    if gap.seeds < max(len(leader.runs), len(rivals[0].runs)):
        interval += f", on the {gap.seeds} seeds that they share"
    if rivals[0] in close:
        interval += ", but the plain intervals do not confirm it" * (low > 0)
        apart = len(rivals) - len(close)
        told = f"is told apart from {apart}" if apart else "cannot be told apart from any"
        others = f" It {told} of the other {len(rivals)} cells."
        return f"Its lead of {margin} may be noise ({interval}).{others * (len(rivals) > 1)}"
    if close:
        return (
            f"Its lead of {margin} is more than noise ({interval}), but it is not told apart from "
            f"{_names(close)}."
        )
    told_apart = f"Its lead of {margin} is more than noise ({interval})"
    told_apart += ", as is its lead over every other ranked cell" * (len(rivals) > 1)
    if any(result.states["failed"] for result in comparison.cells.results):
        return f"{told_apart}, but a trial that failed might have won."
    return f"{told_apart}."


def _references(group: CellGroup, cells: CellSet) -> str:
    """Each reference is trained once, so these distances have no interval."""
    leader, *tied = _tied(cells)
    metric, score = leader.cell.compared_metric, _score(leader)
    distances = []
    for role, scores in group.references.items():
        if metric in scores:
            gap = score - scores[metric]
            side = f"{_number(abs(gap), exact=True)} {'above' if gap > 0 else 'below'}"
            side = "level with" if abs(gap) < TIE_TOLERANCE else side
            distances.append(f"{side} {_ROLES[role].format(_number(scores[metric]))}")
    if not distances:
        return ""
    verdict = f", which counts as {NO_BETTER}" * leader.no_better_than_original
    subject = f"In {metric_name(metric)}, {'they are' if tied else 'it is'}"
    return f"{subject} {' and '.join(distances)}{verdict}."


def _definition(result: CellResult) -> str:
    key = result.cell.compared_metric
    metric = benchmark_definition(result.cell, key) if is_declared(result.cell, key) else None
    return f"{metric_name(key)} is {as_phrase(metric)}." if metric else ""


def _have_finished(cells: CellSet) -> bool:
    return all(result.finished or result.cancelled for result in cells.results)


def _number(value: float, sign: str = "", exact: bool = False) -> str:
    """Three decimals. With `exact`, a value that is not 0 is never shown as 0."""
    is_hidden = exact and 0 < abs(value) < 5e-4
    return format(value, f"{sign}.1e" if is_hidden or abs(value) >= 1e7 else f"{sign}z.3f")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _names(cells: Sequence[CellResult]) -> str:
    if len(cells) > _MAX_NAMES:
        return _count(len(cells), "cell")
    *first, last = (result.cell.title for result in cells)
    return f"{', '.join(first)} and {last}" if first else last
