"""Sweeps run in the test's own process: the real campaign and trials, without Ray."""

import torch

from search_spaces.loading import load_sweep
from sweep_service.admission import admit, checked_against, store_manifests
from sweep_service.scheduling.campaign import Campaign
from sweep_service.upgrade import check_cells, set_aside
from trainables.engines.plain import Diverged
from trainables.failures import Ended
from trainables.modeling.shelf import Shelf
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome
from trainables.task_run import TaskRun
from trainables.trial_run import TrialRun

SMALL = (
    "cells.method=[npo]",
    "cells.optimizer=[adamw]",
    "seeds=0",
    "downstream=[]",
    "search.trials=1",
    "search.pruning=none",
    "train.engine=torch",
    "train.epochs=2",
    "train.score_every=1",
    "model.finetune.epochs=2",
    "benchmark.generated_authors=10",
    "benchmark.retain_rows=6",
    "benchmark.utility_rows=2",
    "benchmark.max_new_tokens=0",
)


def small_sweep(*overrides):
    return load_sweep("smoke", [*SMALL, *overrides])


def prepared(sweep, path):
    folder = RunFolder(str(path))
    sweep = checked_against(folder, sweep)
    checked = check_cells(folder, sweep, has_gpu=False)
    if checked.changes:
        set_aside(folder)
    admit(folder, sweep, checked.cells, key_version=checked.preflight.key_version)
    store_manifests(folder, checked.preflight.benchmark)
    return folder


def run_inline(sweep, path, dies=lambda trial, step: False):
    """Run to the end, or until `dies` says that the process is gone after a step."""
    folder = prepared(sweep, path)
    campaign, shelf = Campaign(folder), Shelf(torch.device("cpu"))
    while history := campaign.start_next():
        trial = history.trial
        kind, place = (TaskRun, shelf.device) if trial.task else (TrialRun, shelf)
        steps = kind(folder, trial.id, history.attempts, place).steps()
        try:
            for step in steps:
                if dies(trial, step):
                    return folder
                if not campaign.report(trial.id, step):
                    break
        except Diverged as error:
            campaign.report(trial.id, Outcome(state="diverged", reason=str(error)))
        except Ended as ended:
            campaign.report(trial.id, ended.outcome)
        finally:
            steps.close()
    return folder


def own_trials(folder):
    return {name: each for name, each in folder.histories().items() if each.trial.competes}
