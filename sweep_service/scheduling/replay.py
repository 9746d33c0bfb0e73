"""The real scheduler over recorded curves, on a simulated clock."""

import heapq
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from search_spaces.search import Search
from sweep_service.scheduling.cell_search import CellSearch
from sweep_service.scheduling.curves import signed_score
from sweep_service.scheduling.recordings import Recording, Run
from sweep_service.scheduling.standings import Standings
from trainables.store.records import History, Outcome, Step, Trial


@dataclass(frozen=True)
class Replayed:
    """One cell, in one arrival order."""

    histories: tuple[History, ...]
    lr: float | None
    regret: float | None
    """The best recorded final score less the chosen rate's. None if every rate diverged."""
    makespan: float
    """Time to the last trial's end, in epochs at the mean speed. Scoring takes none."""

    @property
    def epochs(self) -> int:
        """The epoch in which a trial diverges is spent too."""
        return sum(each.done + (each.state == "diverged") for each in self.histories)

    @property
    def scorings(self) -> int:
        return sum(bool(step.metrics) for each in self.histories for step in each.steps)


def replay(
    recording: Recording,
    rule: Mapping[str, Any],
    slots: int = 1,
    seed: int = 0,
    shuffle: bool = False,
) -> Replayed:
    """`rule` holds settings of `search`; `seed` draws the speeds, and the order if shuffled."""
    rates, generator = sorted(recording.runs), random.Random(seed)
    settings = recording.cell.settings
    settings = settings.model_copy(
        update={
            "search": Search(lr=tuple(rates), **rule),
            "seeds": settings.seeds[:1],
            "train": settings.train.model_copy(update={"score_every": None}),
        }
    )
    cell = recording.cell.model_copy(update={"settings": settings})
    search = CellSearch(cell, generator.sample(rates, len(rates)) if shuffle else None)
    histories, makespan = _simulate(search, recording, slots, generator)
    standings = Standings(cell, histories)
    if not standings.winner:
        return Replayed(histories, None, None, makespan)
    finals = (run.steps[-1].metrics for run in recording.runs.values() if not run.diverged)
    best = max(signed_score(cell, metrics) for metrics in finals if metrics)
    chosen = standings.winner.search
    return Replayed(histories, chosen.trial.lr, best - standings.score(chosen), makespan)


def replay_document(
    recordings: Sequence[Recording],
    rule: Mapping[str, Any],
    slots: int = 1,
    orders: int = 1,
    shuffle: bool = False,
) -> dict[str, Any]:
    """Over several orders, `lr` and `regret` are the worst order's, and the costs are means."""
    cells = [
        _entry(each, [replay(each, rule, slots, seed, shuffle) for seed in range(orders)])
        for each in recordings
    ]
    sums = {
        key: sum(cell[key] for cell in cells)
        for key in ("epochs", "grid_epochs", "scorings", "makespan")
    }
    return {
        "pruning": Search(**rule).pruning,
        "concurrent": slots,
        "orders": orders,
        "cells": cells,
        "totals": {
            "regret": max((c["regret"] for c in cells if c["regret"] is not None), default=None),
            "share": sums["epochs"] / sums["grid_epochs"],
            "makespan": sums.pop("makespan") / len(cells),
            **sums,
        },
    }


def _entry(recording: Recording, orders: Sequence[Replayed]) -> dict[str, Any]:
    worst = max(orders, key=lambda each: each.regret or 0.0)
    return {
        "cell": recording.cell.axes,
        "lr": worst.lr,
        "regret": worst.regret,
        "epochs": worst.epochs if len(orders) == 1 else fmean(each.epochs for each in orders),
        "most_epochs": max(each.epochs for each in orders),
        "grid_epochs": sum(len(run.steps) + run.diverged for run in recording.runs.values()),
        "scorings": fmean(each.scorings for each in orders),
        "makespan": fmean(each.makespan for each in orders),
    }


def _simulate(
    search: CellSearch, recording: Recording, slots: int, generator: random.Random
) -> tuple[tuple[History, ...], float]:
    histories: list[History] = []
    # When a trial next reports, its number, how long its epochs take, and what it will report.
    due: list[tuple[float, int, float, Iterator[Step]]] = []
    now = 0.0
    while True:
        while len(due) < slots and (trial := search.propose(histories)):
            if reason := search.stop_reason(History(trial), histories):
                histories.append(History(trial, outcome=Outcome(state="pruned", reason=reason)))
                continue
            # With one slot speed changes no decision, and would only blur the makespan.
            pace = generator.uniform(0.5, 1.5) if slots > 1 else 1.0
            steps = _reports(trial, recording.runs[trial.lr or 0.0])
            heapq.heappush(due, (now + pace, len(histories), pace, steps))
            histories.append(History(trial, attempts=1))
        if not due:
            return tuple(histories), now
        now, number, pace, steps = heapq.heappop(due)
        history, outcome = histories[number], Outcome(state="diverged")
        if step := next(steps, None):
            history = replace(history, steps=(*history.steps, step))
            if step.last:
                outcome = Outcome(state="completed")
            elif reason := search.stop_reason(history, histories):
                outcome = Outcome(state="pruned", reason=reason)
            else:
                histories[number] = history
                heapq.heappush(due, (now + pace, number, pace, steps))
                continue
        histories[number] = replace(history, outcome=outcome)


def _reports(trial: Trial, run: Run) -> Iterator[Step]:
    """Only the scores that the trial asks for; where one was not recorded, the next that was."""
    owed = False
    for step in run.steps:
        owed = owed or step.last or step.done in trial.score_at
        if step.metrics and not owed:
            yield step.model_copy(update={"metrics": None})
        else:
            owed = owed and not step.metrics
            yield step
