"""The real scheduler over recorded curves, on a simulated clock."""

import heapq
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from search_spaces.schema.documents import validate
from search_spaces.schema.search import Search
from sweep_service.scheduling.paused import PausedTrials
from sweep_service.scheduling.replay.recordings import RecordedRun, Recording
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.search.peak import PeakSearch
from trainables.store.records import History, Outcome, Step, Trial

# So that rates halfway between two recorded ones all go the same way, whatever their rounding.
_TIE_BREAK = 0.997


@dataclass(frozen=True)
class ReplayResult:
    """What a search chose and spent in one cell, with trials arriving in one order."""

    histories: tuple[History, ...]
    lr: float | None
    regret: float | None
    """The best recorded final score less the chosen rate's. None if every rate diverged."""
    makespan: float
    """Time to the last trial's end, in epochs at the mean speed. Scoring takes none."""

    @property
    def epochs(self) -> int:
        """The epoch in which a trial diverges is spent too."""
        return sum(h.done + h.repeated_units + (h.state == "diverged") for h in self.histories)

    @property
    def scorings(self) -> int:
        return sum(bool(step.metrics) for history in self.histories for step in history.steps)


def replay(
    recording: Recording,
    rule: Mapping[str, Any],
    slots: int = 1,
    seed: int = 0,
    shuffle: bool = False,
) -> ReplayResult:
    """Run a cell's search over its recorded curves, with `slots` trials at once.

    `rule` holds keys of `search`, such as `pruning`. Its `lr` is the recorded span unless it gives
    a range. `seed` draws each trial's speed and, with `shuffle`, the order of the starting rates.
    """
    generator = random.Random(seed)
    search = _search_over(recording, rule, generator if shuffle else None)
    makespan = simulate(search, lambda trial: recording.runs[trial.lr or 0.0], slots, generator)
    ranking = search.ranking
    if not (winner := ranking.winner):
        return ReplayResult(tuple(ranking.histories), None, None, makespan)
    finals = (run.steps[-1].metrics for run in recording.runs.values() if not run.diverged)
    best = max(ranking.selection.score(metrics) for metrics in finals if metrics)
    return ReplayResult(tuple(ranking.histories), winner.lr, best - winner.first_score, makespan)


def _search_over(
    recording: Recording, rule: Mapping[str, Any], shuffler: random.Random | None
) -> CellSearch:
    """The search on one seed. For each rate that it asks for, it gets the nearest recorded one."""
    rates = sorted(recording.runs)
    span = {"low": rates[0], "high": rates[-1]} if len(rates) > 1 else rates
    search, peak = validate(Search, {"lr": span, **rule}), None

    def recorded(asked: Sequence[float | None]) -> list[float]:
        targets = (_TIE_BREAK * lr for lr in asked if lr)
        return sorted({min(rates, key=lambda lr: abs(math.log(lr / t))) for t in targets})

    starting = recorded(search.grid())
    if search.finds_peak:
        peak = PeakSearch.of(search)
        peak = replace(peak, rates=recorded(peak.rates), probes=recorded(peak.probes))
    else:
        starting = [lr for lr in rates if starting[0] <= lr <= starting[-1]]
        search = search.model_copy(update={"lr": tuple(starting), "trials": len(starting)})
    settings = recording.cell.settings
    train = settings.train.model_copy(update={"score_every": None})
    changes = {"search": search, "seeds": settings.seeds[:1], "train": train}
    update = {"settings": settings.model_copy(update=changes), "floors": {}}
    order = shuffler.sample(starting, len(starting)) if shuffler else starting[::-1]
    is_drawn = search.sampler == "optuna"
    return CellSearch(recording.cell.model_copy(update=update), (), () if is_drawn else order, peak)


def simulate(
    search: CellSearch,
    run_of: Callable[[Trial], RecordedRun],
    slots: int,
    generator: random.Random,
) -> float:
    """Drive a search to its end as `SweepState` would, without a folder. Return the makespan."""
    runs, paused = search.ranking.runs, PausedTrials(search.cell.settings.search.max_paused)
    # When a trial next reports, its id, how long its epochs take, and what it will report.
    due: list[tuple[float, str, float, Iterator[Step]]] = []
    now = 0.0
    while True:
        while len(due) < slots and (trial := search.propose()):
            if not (history := runs.get(trial.id)):
                search.update(history := History(trial))
                if reason := search.stop_reason(history):
                    search.update(replace(history, outcome=Outcome(state="pruned", reason=reason)))
                    continue
            repeats = history.done - paused.done.pop(trial.id, 0)
            search.update(_started(history, repeats))
            # With one slot speed changes no decision, and would only blur the makespan.
            pace = generator.uniform(0.5, 1.5) if slots > 1 else 1.0
            steps: Iterator[Step] = islice(
                _reported_steps(trial, run_of(trial)), history.done, None
            )
            heapq.heappush(due, (now + pace * (repeats + 1), trial.id, pace, steps))
        if not due:
            return now
        now, name, pace, steps = heapq.heappop(due)
        history, outcome = runs[name], Outcome(state="diverged")
        if step := next(steps, None):
            search.update(history := replace(history, steps=(*history.steps, step)))
            if step.last:
                outcome = Outcome(state="completed")
            elif reason := search.stop_reason(history):
                outcome = Outcome(state="pruned", reason=reason)
                if paused.has_room_for(history.done) and search.may_go_on(history):
                    paused.add(name, history.done)
            else:
                heapq.heappush(due, (now + pace, name, pace, steps))
                continue
        search.update(replace(history, outcome=outcome))


def _started(history: History, repeats: int) -> History:
    return replace(
        history,
        attempts=history.attempts + 1,
        outcome=None,
        pruned_at=history.done if history.outcome else None,
        repeated_units=history.repeated_units + repeats,
    )


def _reported_steps(trial: Trial, run: RecordedRun) -> Iterator[Step]:
    """Only the scores that the trial asks for; where one was not recorded, the next that was."""
    score_is_due = False
    for step in run.steps:
        score_is_due = score_is_due or step.last or step.done in trial.score_at
        if step.metrics and not score_is_due:
            yield step.model_copy(update={"metrics": None})
        else:
            score_is_due = score_is_due and not step.metrics
            yield step
