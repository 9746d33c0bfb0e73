"""How many trials a sweep has left, and about how long they will take."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from search_spaces.planning.gpu_time.search import search_cost
from sweep_service.reporting.analysis.costs import total_seconds
from sweep_service.reporting.analysis.results import CellResult, Results
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.references import reference_trials
from trainables.store.records import History, Trial


@dataclass(frozen=True)
class Unstarted:
    """About how many trials a cell has yet to begin, at each stage of its search."""

    starting_rates: int = 0
    further_rates: int = 0
    repeats: int = 0

    @property
    def total(self) -> int:
        return self.starting_rates + self.further_rates + self.repeats


def unstarted_trials(result: CellResult) -> Unstarted:
    """As many as `sweep plan` expects, less those that have begun. A search decides as it goes."""
    if result.finished or result.choice:
        return Unstarted()
    cell, ranking = result.cell, result.ranking
    searches = len(ranking.searches)
    repeats = len(ranking.runs) - searches
    size = cell.search_trials + cell.settings.search.typical_additions
    starting = max(0, cell.search_trials - searches)
    further = 0 if repeats else max(0, size - searches - starting)
    left = Unstarted(starting, further, max(0, cell.planned_trials - size - repeats))
    return left if left.total or ranking.unfinished else Unstarted(further_rates=1)


def trial_counts(results: Results) -> tuple[int, int]:
    """How many of the cells' own trials have ended, and about how many there will be."""
    ended = sum(run.outcome is not None for r in results.cells for run in r.ranking.histories)
    active = (result for result in results.cells if not result.cancelled)
    return ended, ended + sum(len(r.ranking.unfinished) + unstarted_trials(r).total for r in active)


def seconds_left(results: Results, slots: int) -> float | None:
    """The work that is left, at the pace of the stored steps, with `slots` trials at once.

    None until a cell's trial has trained for a unit. `results` must not be read from summaries,
    which hold no times.
    """
    if results.outcome:
        return 0.0
    runs = list(results.all_histories.values())
    if not (pace := _Pace.of(run for run in runs if run.trial.runs_method)):
        return None
    scoring = pace.scoring or _mean_seconds(run for run in runs if run.trial.stage == "reference")
    start = _seconds_between_trials(runs)
    active = [result for result in results.cells if not result.cancelled]
    work, longest = 0.0, 0.0
    for result in active:
        own = _Pace.of(result.ranking.histories) or pace
        seconds, in_sequence = _cell_seconds(result, _Pace(own.unit, own.scoring or scoring), start)
        work, longest = work + seconds, max(longest, in_sequence)
    for run in other_work_left(results):
        kind = run.trial.stage, run.trial.task
        alike = (other for other in runs if (other.trial.stage, other.trial.task) == kind)
        # A task that has never run is taken to score the model once in each of its units.
        unit = _mean_seconds(alike) or (pace.unit if kind[0] == "finetune" else scoring)
        seconds = unit * max(1, run.trial.total - run.done) + start * (not run.attempts)
        work, longest = work + seconds, max(longest, seconds)
    return max(work / slots, longest)


def format_duration(seconds: float) -> str:
    """To no more digits than an estimate deserves, such as `12 min` or `3.5 h`."""
    if seconds < 55:
        return f"{max(10, round(seconds, -1)):.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.{int(seconds < 36000)}f} h"


@dataclass(frozen=True)
class _Pace:
    """The seconds that one unit of training takes, and one scoring."""

    unit: float
    scoring: float

    @classmethod
    def of(cls, runs: Iterable[History]) -> "_Pace | None":
        if not (steps := [step for run in runs for step in run.steps]):
            return None
        scorings = [step.score_seconds for step in steps if step.metrics]
        return cls(fmean(step.train_seconds for step in steps), fmean(scorings or [0.0]))


def _cell_seconds(result: CellResult, pace: _Pace, start: float) -> tuple[float, float]:
    """The seconds of all that a cell has left, and of the part that cannot run side by side."""
    cell, left, settings = result.cell, unstarted_trials(result), result.cell.settings
    searches = result.ranking.searches
    rungs = len(searches[0].trial.score_at) if searches else 0
    every = settings.train.score_every
    whole = cell.total * pace.unit + (rungs + 1) * pace.scoring
    repeat = cell.total * pace.unit + -(-cell.total // (every or cell.total)) * pace.scoring + start
    share = _share_after_pruning(result)
    begun = []
    for run in map(result.ranking.runs.__getitem__, result.ranking.unfinished):
        trial = run.trial
        scorings = 1 + sum(done > run.done for done in trial.score_at)
        seconds = (trial.total - run.done) * pace.unit + scorings * pace.scoring
        # The further a trial has come, the less likely it is to be pruned.
        goes_on = share + (1 - share) * run.done / trial.total if trial.stage == "search" else 1
        begun.append(seconds * goes_on)
    starting, further = share * whole + start, (1 + share) / 2 * whole + start
    one_by_one = left.further_rates * further
    total = sum(begun) + left.starting_rates * starting + one_by_one + left.repeats * repeat
    first = max([*begun, whole if left.starting_rates else 0.0])
    # The race runs one other seed, and then the rest at once.
    return total, min(total, first + one_by_one + min(left.repeats, 2) * repeat)


def _share_after_pruning(result: CellResult) -> float:
    """The share of its units that a search trial tends to run, as `sweep plan` takes it."""
    cell = result.cell
    if not cell.prunable:
        return 1.0
    cost, size = search_cost(cell), cell.search_trials + cell.settings.search.typical_additions
    return (cost.epochs / cell.settings.train.epochs - (cost.trials - size)) / size


def other_work_left(results: Results) -> list[History]:
    """The unfinished trials of Original and Retrain, and tasks, with those of winners to come."""
    active = [result for result in results.cells if not result.cancelled]
    trials = {ref.trial.id: ref.trial for r in active for ref in reference_trials(r.cell)}
    future: list[History] = []
    for result in active:
        cell = result.cell
        trials |= {t.id: t for t in task_trials(cell, result.winner if result.finished else None)}
        choosing = result.choice.trials if result.choice else []
        trials |= {trial.id: trial for trial in choosing}
        begun = {trial.task for trial in choosing}
        for name in () if result.finished else (n for n in cell.settings.tasks if n not in begun):
            total = cell.tasks[name].total
            trial = Trial(id="", cell=cell.id, stage="downstream", total=total, task=name)
            future += [History(trial)] * cell.planned_task_runs(name)
    runs = (results.all_histories.get(name) or History(trial) for name, trial in trials.items())
    return [run for run in runs if not run.outcome] + future


def _mean_seconds(runs: Iterable[History]) -> float:
    seconds = [step.train_seconds + step.score_seconds for run in runs for step in run.steps]
    return fmean(seconds or [0.0])


def _seconds_between_trials(runs: Iterable[History]) -> float:
    """What a trial takes besides its steps. A low quantile leaves out starting Ray's workers."""
    gaps = sorted(
        run.outcome.time - run.trial.created - total_seconds([run])
        for run in runs
        if run.outcome and run.attempts == 1 and run.trial.runs_method
    )
    return max(0.0, gaps[len(gaps) // 3]) if len(gaps) > 2 else 0.0
