"""Sweeps with attacks whose rows come from a formula."""

import zlib

import numpy as np

from search_spaces.schema.metrics import lower
from tests.support.invented_results import cell, marked
from trainables.store.records import Outcome, TaskRecord
from trainables.task import Attack

ROWS = 40
# Some rows are easier for every model. Original's mean is 0.9, and Retrain's 0.1.
RETRAIN, GAP = 0.1 + np.linspace(-0.05, 0.05, ROWS), 0.8 + np.linspace(-0.05, 0.05, ROWS)


def attacked_cell(axes, names=("ask", "shout"), settings=None, epochs=1, **fields):
    """A cell with a plug-in task of each name, whose one attack has the metric `leak`."""
    tasks = {
        name: TaskRecord(
            key=name,
            total=epochs,
            unit="part",
            attacks=[Attack(name=name.title(), metric="leak", values="leak", before="leak")],
            definitions=[lower("leak", f"What the model gives away if you {name}")],
        )
        for name in names
    }
    downstream = {"downstream": [{"name": "absent:Task", "label": name} for name in names]}
    return cell(axes, downstream | (settings or {}), tasks=tasks, **fields)


def attack_script(recovery, level=lambda record, trial: None, noise=0.0):
    """`recovery(cell, trial, done)` is a model's, or its `Outcome`; None for a usual reference."""

    def script(record, trial, done):
        if not trial.task:
            return marked(trial, done, level(record, trial), noise)
        if isinstance(share := recovery(record, trial, done), Outcome):
            return share
        share = float(trial.role == "original") if share is None else share
        generator = np.random.default_rng(zlib.crc32(trial.id.encode()))
        leaks = RETRAIN + share * GAP + noise * generator.normal(size=ROWS)
        examples = [{"row": row, "leak": leak} for row, leak in enumerate(leaks.tolist())]
        epoch = done - 1 if trial.total > 1 else None
        return {"metrics": {"leak": leaks.mean()}, "examples": examples, "epoch": epoch}

    return script
