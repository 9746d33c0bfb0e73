"""Run folders whose scores come from a formula. The real campaign issues and prunes the trials."""

import itertools
import math
import zlib

import numpy as np

from search_spaces.sweep import CellSettings, Report
from sweep_service.reporting.contents import sections
from sweep_service.reporting.differences import contests
from sweep_service.reporting.results import Results
from sweep_service.scheduling.campaign import Campaign
from tests.sweep_service.scheduling.scripted import folder_of
from trainables.benchmarks.resampling import stored_resamplings
from trainables.benchmarks.sample import SampledBenchmark, harmonic_mean
from trainables.interfaces import Objective
from trainables.store.layout import SWEEP_FILE
from trainables.store.records import SCORING_VERSION, CellRecord, Outcome, Reference, Source, Step

ROWS = 30
RATES = [1e-5, 1e-4, 1e-3]


class Marks(SampledBenchmark):
    """Each row holds its own score."""

    objective = Objective("agg")
    episodes = score = test_data = None

    def __init__(self, topic=None):
        pass

    def metrics(self, own, reference):
        mem, util = (own.mean(split, "mark") for split in ("forget", "retain"))
        return {"agg": harmonic_mean([mem, util]), "mem": mem, "util": util}


def references(**scored_by):
    return {
        role: Reference(model=Source(name=role, digest=role), scored_by=name)
        for role, name in {"original": "original", "retrain": "retrain", **scored_by}.items()
    }


def cell(axes, settings=None, **fields):
    given = {
        "model": {"original": "original"},
        "benchmark": {"name": f"{__name__}:Marks"},
        "search": {"lr": RATES, "pruning": "none"},
        "seeds": [0, 1, 2],
    }
    usual = {"base": None, "references": references(), "data": {}, "reduced": (), "prunable": True}
    usual |= {"metric": "agg", "mode": "max", "headline": ("agg", "mem", "util")}
    return CellRecord(
        id=f"cell{zlib.crc32(repr(axes).encode())}",
        axes=axes,
        settings=CellSettings(**given | (settings or {})),
        **usual | {"unit": "epoch", "total": 2} | fields,
    )


def grid(settings=None, fields=None, **axes):
    chosen = (dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values()))
    return [cell(each, settings, **fields or {}) for each in chosen]


def marked(trial, done, level=0.5, noise=0.01):
    """Fields of a step. The middle rate scores `level`; some rows are harder, for every model."""
    level -= 0.1 * abs(math.log10(trial.lr / 1e-4)) if trial.lr else 0
    own = np.random.default_rng([zlib.crc32(trial.cell.encode()), trial.seed, done])
    marks = level + np.linspace(-0.1, 0.1, ROWS) + noise * own.normal(size=(2, ROWS))
    examples = [
        {"split": split, "row": row, "mark": mark}
        for split, each in zip(("forget", "retain"), marks.tolist(), strict=True)
        for row, mark in enumerate(each)
    ]
    return {"metrics": Marks().aggregate(examples, None), "examples": examples}


def invented(path, cells, script=None, steps=math.inf, quote_rows=True):
    """`script(cell, trial, done)` gives a step's fields, or how the trial ends there."""
    folder = folder_of(path, *cells)
    asked = {"report": Report(quote_rows=quote_rows), "scoring_version": SCORING_VERSION}
    folder.describe(
        folder.manifest.model_copy(update=asked), folder.files.read(SWEEP_FILE).decode()
    )
    campaign = Campaign(folder)
    while history := campaign.start_next():
        trial, own = history.trial, folder.trial(history.trial.id)
        for done in itertools.count(history.done + 1):
            if (steps := steps - 1) < 0:
                return folder
            found = script(folder.cells[trial.cell], trial, done) if script else marked(trial, done)
            if not isinstance(found, Outcome):
                rows = found.pop("examples", None)
                name = own.add_examples(done, history.attempts, rows) if rows else None
                if rows and done == trial.total and trial.competes:
                    found = {"resampled": stored_resamplings(Marks(), rows, None)} | found
                step = Step(done=done, examples=name, last=done == trial.total, **found)
                found = own.add_step(step)
            if not campaign.report(trial.id, found):
                break
    return folder


def parts_of(folder):
    """The report's tables, and its figures before they are drawn, by `Kind:name`."""
    results = Results(folder)
    compared = [list(contests(folder, group)) for group in results.groups]
    found = (part for each in sections(folder, results, compared) for part in each.parts)
    return {f"{type(part).__name__}:{part.name}": part for part in found}
