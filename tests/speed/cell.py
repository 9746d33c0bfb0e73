"""One whole cell: the quickstart's NPO with AdamW on a grid of 8 rates, against a plain loop.

Our side is the CPU time of every process that `sweep run` starts, Ray and MLflow included. The
plain side trains each rate to the end and scores it once. Building the references is not timed.
"""

import copy
import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from search_spaces.loading.sweep_file import load_sweep
from tests.speed import plain
from tests.speed.setting import cpu_seconds, load
from tests.speed.training_step import step
from tests.support.commands import SWEEP
from tests.support.sweeps import run_inline
from trainables.benchmarks.factory import open_benchmark
from trainables.data.sampling import epoch_batches, paired_rows
from trainables.training.schedule import learning_rates

CELL = ("cells.method=npo", "cells.optimizer=adamw", "seeds=0", "search.sampler=grid")
RATES = ("search.lr.low=1e-5", "search.lr.high=1.28e-3", "search.trials=8")


def family_cpu_seconds(*words):
    """Run `sweep`, and return the CPU seconds of it and all its descendants, and its JSON."""
    driver, spent = psutil.Popen([SWEEP, *words, "--json"], stdout=subprocess.PIPE), {}
    while driver.poll() is None:
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.Error):
                spent[process] = sum(process.cpu_times()[:2])
        time.sleep(0.5)
    return sum(spent.values()), json.load(driver.stdout)


def plain_winner(settings, original, retrain):
    tofu, model = open_benchmark(settings.benchmark), load(original, settings.model.template)
    (episode,), train, chat = tofu.episodes(), settings.train, model.chat
    oracle, scores = tofu.score(plain.PlainPredictor(load(retrain).module, chat)), {}
    for lr in settings.search.grid():
        module = copy.deepcopy(model.module)
        optimizer = torch.optim.AdamW(module.parameters(), weight_decay=0)
        sizes = len(episode.forget), train.batch_size
        batches = [
            rows for epoch in range(train.epochs) for rows in epoch_batches(*sizes, 0, epoch)
        ]
        rates = learning_rates(lr, len(batches) // train.epochs, train)
        for number, rows in enumerate(batches):
            paired = paired_rows(len(episode.retain), len(rows), 0, number)
            forget = [chat.encode(episode.forget[i]) for i in rows]
            retain = [chat.encode(episode.retain[i]) for i in paired]
            optimizer.param_groups[0]["lr"] = rates[number]
            step("npo", module, model.module, (forget, retain), optimizer)
        scores[lr] = tofu.aggregate(tofu.score(plain.PlainPredictor(module, chat)), oracle)["agg"]
    return max(scores.items(), key=lambda item: item[1])


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        sweep = load_sweep("quickstart", [*CELL, *RATES, "train.engine=torch"])
        folder = run_inline(sweep, Path(scratch, "references"), lambda trial, _: not trial.role)
        original, retrain = (
            str(folder.files.full_path(folder.trial(reference.model.built_by).model))
            for _, reference in sorted(folder.manifest.cells[0].references.items())
        )
        given = (
            f"model.original={original}",
            f"model.retrain={retrain}",
            "search.max_concurrent=1",
        )
        ours, report = family_cpu_seconds(
            "run", "quickstart", *CELL, *RATES, *given, "--out", f"{scratch}/ours"
        )
        baseline, (lr, agg) = cpu_seconds(
            lambda: plain_winner(sweep.cells[0].settings, original, retrain)
        )
    (cell,) = report["cells"]
    return {
        "ours": {"seconds": ours, "lr": cell["lr"], "agg": cell["metrics"]["agg"]["mean"]},
        "plain": {"seconds": baseline, "lr": lr, "agg": agg},
        "ratio": baseline / ours,
    }
