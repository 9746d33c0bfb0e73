"""Sweeps run in the test's own process: the real scheduling and trials, without Ray."""

import torch

from search_spaces.loading.sweep_file import load_sweep
from sweep_service.run.admission.admit import Admission
from sweep_service.run.request import SweepRequest
from sweep_service.scheduling.sweep_state import SweepState
from trainables.errors import Diverged
from trainables.modeling.model_cache import ModelCache
from trainables.runtime.failures import AttemptEnded, error_outcome
from trainables.runtime.task_run import TaskRun
from trainables.runtime.trial_run import TrialRun
from trainables.store.folder import RunFolder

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
GRID = ("search.trials=3", "search.sampler=grid", "search.race=false")
"""Three rates, of which the best runs on the other seeds: the same trials on every machine."""


def small_sweep(*overrides):
    return load_sweep("smoke", [*SMALL, *overrides])


def prepared(sweep, path, has_gpu=False):
    """The run folder as the driver leaves it just before the first trial."""
    request = SweepRequest(sweep, RunFolder(str(path)))
    with Admission(request).take_folder(has_gpu=has_gpu, plugin_modules={}):
        return request.folder


def run_inline(sweep, path, dies=lambda trial, step: False, device="cpu"):
    """Run to the end, or until `dies` says that the process is gone after a step."""
    return run_trials(prepared(sweep, path, device == "cuda"), dies, device)


def run_trials(folder, dies=lambda trial, step: False, device="cpu", watch=lambda state: None):
    """`watch` is given the sweep's state before its first trial."""
    state, models = SweepState(folder), ModelCache(torch.device(device))
    watch(state)
    while history := state.start_next():
        trial = history.trial
        kind, place = (TaskRun, models.device) if trial.task else (TrialRun, models)
        steps = kind(folder, trial.id, history.attempts, place).steps()
        try:
            for step in steps:
                if dies(trial, step):
                    return folder
                if not state.report(trial.id, step):
                    break
        except (Diverged, AttemptEnded) as error:
            state.report(trial.id, error_outcome(error))
        finally:
            steps.close()
    return folder


def own_trials(folder):
    return {name: run for name, run in folder.histories().items() if run.trial.runs_method}
