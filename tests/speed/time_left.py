"""The estimated time left over the true one, in sweeps over recorded curves on a simulated clock.

A sweep has the default search and three seeds, on each of which a rate repeats its curve.
"""

import heapq
import math
import random
import tempfile
from pathlib import Path
from statistics import median

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.time_left import seconds_left
from sweep_service.scheduling.replay.recordings import read_recordings
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import cell_of, folder_of
from trainables.store.records import Outcome, Step

CURVES = Path(__file__).parents[1] / "curves"
EPOCH_SECONDS, SCORING_SECONDS, CELLS = 60, 30, 2


def next_report(history, recording, pace):
    """What a trial reports next, at the nearest recorded rate, and how long that takes."""
    trial, done = history.trial, history.done + 1
    if history.outcome:
        return Outcome(state="pruned"), 0.0
    if trial.role:
        return Step(done=1, last=True, metrics={"agg": 0.0}, score_seconds=30), SCORING_SECONDS
    lr = min(recording.runs, key=lambda lr: abs(math.log(lr / trial.lr)))
    if done > len(steps := recording.runs[lr].steps):
        return Outcome(state="diverged"), pace * EPOCH_SECONDS
    step = steps[done - 1]
    is_scored = step.metrics and (done in trial.score_at or done == trial.total)
    fields = {"metrics": {"agg": step.metrics[recording.cell.metric]} if is_scored else None}
    fields |= {key: getattr(step, key) * trial.lr / lr for key in ("lr_sum", "final_lr_sum")}
    train, score = pace * EPOCH_SECONDS, pace * SCORING_SECONDS * bool(is_scored)
    fields |= {"train_seconds": train, "score_seconds": score}
    return step.model_copy(update=fields), train + score


def ratios(recordings, slots, path):
    """Estimate over truth, when a tenth, a half and three quarters of the time have passed."""
    chance, by_cell = random.Random(0), {f"cell{n}": each for n, each in enumerate(recordings)}
    cells = [
        cell_of(
            each.cell.total,
            each.cell.mode,
            name,
            settings={"seeds": [0, 1, 2], "train": {"epochs": each.cell.total}},
            lr={"low": min(each.runs), "high": max(each.runs)},
        )
        for name, each in by_cell.items()
    ]
    paces = {name: chance.uniform(0.7, 1.4) for name in by_cell}
    state, now, due, snapshots = SweepState(folder_of(path, *cells)), 0.0, [], []

    def advance(name):
        history = state.histories[name]
        pace = paces[history.trial.cell] * chance.uniform(0.9, 1.1)
        report, seconds = next_report(history, by_cell[history.trial.cell], pace)
        heapq.heappush(due, (now + seconds, name, report))

    while True:
        while len(due) < slots and (history := state.start_next()):
            advance(history.trial.id)
        if not due:
            break
        snapshots.append((now, dict(state.histories)))
        now, name, report = heapq.heappop(due)
        if state.report(name, report):
            advance(name)
    for share in (0.1, 0.5, 0.75):
        time, histories = next(each for each in snapshots if each[0] >= share * now)
        yield share, seconds_left(Results(state.folder, histories), slots) / (now - time)


def measure():
    found = {}
    recordings = [r for path in sorted(CURVES.glob("*.jsonl")) for r in read_recordings(str(path))]
    for slots in (1, 8):
        for first in range(0, len(recordings), CELLS):
            with tempfile.TemporaryDirectory() as path:
                for share, ratio in ratios(recordings[first : first + CELLS], slots, path):
                    found.setdefault(f"{slots} slots, at {share:.0%}", []).append(ratio)
    summary = {key: [min(each), median(each), max(each)] for key, each in found.items()}
    return {"cells": len(recordings), "least, median, most": summary}
