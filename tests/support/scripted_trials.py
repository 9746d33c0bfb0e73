"""Cells whose scores come from a formula, run by the real `SweepState` in a real folder."""

import math

from search_spaces.schema.sweep import CellSettings
from sweep_service.scheduling.ranking import CellRanking
from sweep_service.scheduling.replay.recordings import RecordedRun, Recording
from sweep_service.scheduling.sweep_state import SweepState
from trainables.store.folder import RunFolder
from trainables.store.records import (
    CellRecord,
    Checkpoint,
    Manifest,
    ModelSource,
    Outcome,
    Reference,
    Step,
)

RATES = [1e-5 * 2**k for k in range(8)]


def peak_at(best, total=10):
    """Rises and collapses along one curve, so that a high rate leads early and `best` wins."""
    return lambda lr, done, **_: math.exp(-(math.log(lr * done / (best * total)) ** 2) / 2)


def cell_of(total=10, mode="max", name="cell", prunable=True, settings=None, **search):
    source = ModelSource(name="model", digest="model")
    search = {"lr": RATES} | search
    return CellRecord(
        id=name,
        axes={"name": name},
        settings=CellSettings(model={"original": "model"}, search=search, **settings or {}),
        base=None,
        references={"original": Reference(model=source, scored_by="original")},
        data={},
        reduced=(),
        metric="agg",
        mode=mode,
        headline=("agg",),
        unit="epoch",
        total=total,
        prunable=prunable,
    )


def step_of(lr, done, total, score, summed=True):
    rate = lr if summed and lr else 0.0
    metrics = None if score is None else {"agg": score}
    sums = {"lr_sum": rate * done, "final_lr_sum": rate * total}
    return Step(done=done, metrics=metrics, last=done == total, **sums)


def recording_of(score, rates=RATES, total=10, mode="max", summed=True):
    """`score(lr, done)` is None once the run has diverged."""
    runs = {}
    for lr in rates:
        steps = []
        while len(steps) < total and (value := score(lr, len(steps) + 1)) is not None:
            steps.append(step_of(lr, len(steps) + 1, total, value, summed))
        runs[lr] = RecordedRun(tuple(steps), diverged=len(steps) < total)
    return Recording(cell_of(total, mode), runs)


def folder_of(path, *cells):
    folder = RunFolder(str(path))
    folder.write_manifest(Manifest(id="id", name="sweep", versions={}, cells=cells), "")
    return folder


def save_checkpoint(folder, history):
    """What a pruned trial's ranks leave, when they are asked to."""
    trial_folder, name = folder.trial(history.trial.id), f"checkpoints/{history.done:06}-1"
    folder.files.write(trial_folder.path(f"{name}/rank0.pt"), "state")
    trial_folder.commit(Checkpoint(done=history.done, files=name, sharding=""))


def drive(state, score, slots=1, reports=math.inf):
    """Running trials advance in turn, until the end or until so many reports were made."""
    turns = []
    while reports:
        while len(turns) < slots and (history := state.start_next()):
            turns.append(history.trial)
        if not turns:
            break
        trial, reports = turns.pop(0), reports - 1
        if (history := state.histories[trial.id]).outcome:
            save_checkpoint(state.folder, history)
            state.report(trial.id, Outcome(state="pruned"))
            continue
        done = history.done + 1
        value = 0.0 if trial.role else score(trial.lr, done, trial=trial)
        if value is None:
            state.report(trial.id, Outcome(state="diverged"))
            continue
        scored = done in trial.score_at or done == trial.total
        step = step_of(trial.lr, done, trial.total, value if scored else None)
        if state.report(trial.id, state.folder.trial(trial.id).add_step(step)):
            turns.append(trial)


def swept(path, cell, score, slots=1):
    """The standings of a whole sweep, as read back from its folder."""
    drive(SweepState(folder_of(path, cell)), score, slots)
    return CellRanking(cell, RunFolder(str(path)).histories().values())


def decisions(histories):
    return [
        (
            run.trial.id,
            run.trial.lr,
            run.trial.sampled,
            run.done,
            run.state,
            run.outcome and run.outcome.reason,
        )
        for run in histories
    ]
