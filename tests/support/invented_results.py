"""Run folders whose scores come from a formula. The real scheduler issues and prunes the trials."""

import itertools
import math
import zlib
from dataclasses import replace

import numpy as np

from search_spaces.schema.sweep import CellSettings, Report
from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.outline import build_sections
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import folder_of
from trainables.benchmarks.sample import SampledBenchmark, harmonic_mean
from trainables.benchmarks.shared.resampling import encode_resamplings
from trainables.interfaces import Objective
from trainables.store.layout import SWEEP_FILE
from trainables.store.records import (
    SCORING_VERSION,
    CellRecord,
    ModelSource,
    Outcome,
    Reference,
    Step,
    TaskRecord,
)

ROWS = 30
RATES = [1e-5, 1e-4, 1e-3]
ONE_RATE = {"search": {"lr": 1e-4}}


class Marks(SampledBenchmark):
    """Each row holds its own score."""

    objective = Objective("agg")
    episodes = score = test_data = None

    def __init__(self, topic=None):
        pass

    def metrics(self, sample, reference):
        mem, util = (sample.mean(split, "mark") for split in ("forget", "retain"))
        return {"agg": harmonic_mean([mem, util]), "mem": mem, "util": util}


def references(**scored_by):
    return {
        role: Reference(model=ModelSource(name=role, digest=role), scored_by=name)
        for role, name in {"original": "original", "retrain": "retrain", **scored_by}.items()
    }


def cell(axes, settings=None, **fields):
    defaults = {
        "model": {"original": "original"},
        "benchmark": {"name": f"{__name__}:Marks"},
        "search": {"lr": RATES, "pruning": "none"},
        "seeds": [0, 1, 2],
    }
    usual = {"base": None, "references": references(), "data": {}, "reduced": (), "prunable": True}
    usual |= {"metric": "agg", "mode": "max", "headline": ("agg", "mem", "util")}
    usual |= {"tradeoff": ("mem", "util")}
    return CellRecord(
        id=f"cell{zlib.crc32(repr(axes).encode())}",
        axes=axes,
        settings=CellSettings(**defaults | (settings or {})),
        **usual | {"unit": "epoch", "total": 2} | fields,
    )


def grid(settings=None, fields=None, **axes):
    chosen = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [cell(axes, settings, **fields or {}) for axes in chosen]


def marked(trial, done, level=None, noise=0.01):
    """Fields of a step. The middle rate scores `level`; some rows are harder, for every model."""
    if level is None:
        level = 0.15 if trial.role == "original" else 0.5
    level -= 0.1 * abs(math.log10(trial.lr / 1e-4)) if trial.lr else 0
    generator = np.random.default_rng([zlib.crc32(trial.cell.encode()), trial.seed, done])
    marks = level + np.linspace(-0.1, 0.1, ROWS) + noise * generator.normal(size=(2, ROWS))
    examples = [
        {"split": split, "row": row, "mark": mark}
        for split, split_marks in zip(("forget", "retain"), marks.tolist(), strict=True)
        for row, mark in enumerate(split_marks)
    ]
    return {"metrics": Marks().aggregate(examples, None), "examples": examples}


def invented(path, cells, script=None, steps=math.inf, quote_rows=True, published=()):
    """`script(cell, trial, done)` gives a step's fields, or how the trial ends there."""
    folder = folder_of(path, *cells)
    report = Report(quote_rows=quote_rows, published=published)
    asked = {"report": report, "scoring_version": SCORING_VERSION}
    folder.write_manifest(
        folder.manifest.model_copy(update=asked), folder.files.read(SWEEP_FILE).decode()
    )
    state = SweepState(folder)
    while history := state.start_next():
        trial, trial_folder = history.trial, folder.trial(history.trial.id)
        for done in itertools.count(history.done + 1):
            if (steps := steps - 1) < 0:
                return folder
            event = script(folder.cells[trial.cell], trial, done) if script else marked(trial, done)
            if not isinstance(event, Outcome):
                rows = event.pop("examples", None)
                name = trial_folder.add_examples(done, history.attempts, rows) if rows else None
                if rows and done == trial.total and trial.runs_method:
                    event = {"resampled": encode_resamplings(Marks(), rows, None)} | event
                step = Step(done=done, examples=name, last=done == trial.total, **event)
                event = trial_folder.add_step(step)
            if not state.report(trial.id, event):
                break
            if state.histories[trial.id].outcome:  # It was pruned, and saves no checkpoint.
                state.report(trial.id, Outcome(state="pruned"))
                break
    return folder


def parts_of(folder):
    """The report's tables, and its figures before they are drawn, by `Kind:name`."""
    results = Results(folder)
    groups = [GroupContext(results, g, list(compare_cells(folder, g))) for g in results.groups]
    parts = (part for section in build_sections(results, groups) for part in section.parts)
    return {f"{type(part).__name__}:{part.name}": part for part in parts}


def script_with(fields):
    """A script whose steps also have `fields(cell, trial, done)`."""

    def script(record, trial, done):
        usual, more = {} if trial.task else marked(trial, done), fields(record, trial, done)
        if isinstance(more, Outcome):
            return more
        return usual | more | {"metrics": usual.get("metrics", {}) | more.get("metrics", {})}

    return script


def task_folder(tmp_path, name, task_step, total=1, settings=None, reduced=()):
    """One cell, whose task gives the fields `task_step(trial, done)`."""
    task = TaskRecord(key="key", total=total, unit="part", reduced=reduced)
    record = cell(
        {"method": "npo"}, ONE_RATE | {"downstream": {name: settings}}, tasks={name: task}
    )
    return invented(
        tmp_path, [record], script_with(lambda _, t, done: task_step(t, done) if t.task else {})
    )


def points_by_label(panel):
    return {line.label: (list(line.x), list(line.y)) for line in panel.lines}


def with_earlier_trial(folder, lr, **first):
    """The results, had that rate an earlier trial that differs in `first`."""
    histories = folder.histories()
    run = next(
        run for run in histories.values() if (run.trial.stage, run.trial.lr) == ("search", lr)
    )
    earlier = replace(run, trial=run.trial.model_copy(update={"id": "first"}), **first)
    before = {"first": earlier} if first else {}
    return Results(folder, before | histories | {"first": earlier})
