"""Running the one trial, with the sweep's own checks, scheduling and `TrialRun`."""

import importlib
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from search_spaces.errors import BadInput
from sweep_service.run.admission.admit import Admission
from sweep_service.run.cache.exchange import SharedCache
from sweep_service.run.request import SweepRequest, add_to_import_path, new_request
from sweep_service.run.trying.choice import one_trial
from sweep_service.run.trying.output import TrialPrinter
from sweep_service.run.trying.result import TrialResult
from sweep_service.scheduling.references import reference_trials
from sweep_service.scheduling.sweep_state import SweepState
from trainables.benchmarks.factory import open_benchmark
from trainables.errors import Diverged
from trainables.modeling.model_cache import ModelCache
from trainables.plugins.source_files import source_files
from trainables.runtime.local_process import as_only_rank, has_gpu
from trainables.runtime.token_preview import preview_tokens
from trainables.runtime.trial_run import TrialRun
from trainables.store.records import CellRecord, History
from trainables.training.step_log import StepLog


def try_trial(
    spec: str,
    overrides: Sequence[str] = (),
    cell: str | None = None,
    lr: float | None = None,
    steps: int | None = None,
    show_tokens: bool = False,
) -> TrialResult:
    """Run one trial of a sweep in a temporary run folder, and print how it goes.

    Original and Retrain come from the shared cache, or are made here and left there. A plug-in's
    error is not caught.
    """
    if steps is not None and steps < 1:
        raise BadInput(f"--steps is {steps}; give 1 or more, or leave it out for the whole trial")
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="sweep-try-"))
        request = new_request(spec, overrides, f"{scratch}/run", address=None)
        printer = TrialPrinter(len(request.sweep.cells))
        request = replace(request, sweep=one_trial(request.sweep, cell, lr))
        _forget_imports(request)
        train = request.sweep.cells[0].settings.train
        on_gpu = train.device != "cpu" and has_gpu()
        _, warnings = stack.enter_context(Admission(request).take_folder(on_gpu, {}))
        (record,) = request.folder.manifest.cells
        printer.begin(record, warnings)
        tokens = (
            preview_tokens(record, open_benchmark(record.settings.benchmark)) if show_tokens else []
        )
        printer.tokens(tokens)

        cache = SharedCache(request.folder, request.project, on_gpu, printer.note)
        if len(cache.fill()) < len(reference_trials(record)):
            _fail_early(record, on_gpu)
        stack.callback(cache.keep)  # Also after an error, so that the mended loss starts warm.
        models, log = stack.enter_context(as_only_rank(train)), StepLog(steps, printer.step)
        state = SweepState(request.folder)
        while (history := state.start_next()) and history.trial.role:
            printer.reference(history.trial)
            _run_reference(state, history, models)
            cache.keep()
        assert history
        result = _run_trial(state, history, models, log)
        printer.scores(record, result)
        return replace(result, tokens=tokens)


def _forget_imports(request: SweepRequest) -> None:
    """Have the plug-ins read again, since a notebook's user edits them between calls."""
    add_to_import_path([folder for folder in request.plugin_folders if folder not in sys.path])
    importlib.invalidate_caches()
    for plugin in request.sweep.plugins:
        module = plugin.name.partition(":")[0]
        for name in source_files(module, request.plugin_folders).keys() - {"__main__"}:
            sys.modules.pop(name, None)
    benchmark = request.sweep.cells[0].settings.benchmark
    if benchmark.name.startswith("__main__:") and not hasattr(sys.modules["__main__"], "__file__"):
        raise BadInput(f"put {benchmark.name} in a file, since scores are cached by its source")


def _fail_early(cell: CellRecord, on_gpu: bool) -> None:
    """Raise a plug-in's certain error now, rather than after the references have been made."""
    if not cell.settings.plugins:
        return
    from trainables.runtime.dry_run.check import find_faults

    for fault in find_faults([cell], lambda c: open_benchmark(c.settings.benchmark), on_gpu, True):
        try:
            if fault.is_certain:
                fault.stage.run()
        except Exception as error:
            error.add_note("This was a dry run on a stand-in model, before Original was made.")
            raise


def _run_reference(state: SweepState, history: History, models: ModelCache) -> None:
    trial = history.trial
    try:
        with closing(TrialRun(state.folder, trial.id, history.attempts, models).steps()) as steps:
            for step in steps:
                state.report(trial.id, step)
    except Diverged as error:
        advice = "; lower model.finetune.lr" if trial.stage == "finetune" else ""
        raise BadInput(f"{str(trial.role).title()} diverged: {error}{advice}") from error


def _run_trial(
    state: SweepState, history: History, models: ModelCache, log: StepLog
) -> TrialResult:
    trial, cell = history.trial, state.folder.cells[history.trial.cell]
    references = {
        str(role): state.histories[reference.scored_by].metrics
        for role, reference in sorted(cell.references.items())
    }
    result = TrialResult(cell.title, trial.lr, trial.seed, log.logged, references, cell.reduced)
    run = TrialRun(state.folder, trial.id, history.attempts, models, log)
    try:
        with closing(run.steps()) as steps:
            last = next(step for step in steps if step.last)
    except Diverged as error:
        return replace(result, state="diverged", stop_reason=str(error))
    return replace(result, metrics=last.metrics or {}, stop_reason=last.stop_reason)
