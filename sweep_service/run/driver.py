"""The driver of `sweep run`: check everything, then run whatever the folder does not hold yet."""

import time
from contextlib import ExitStack
from typing import Any

from sweep_service.cluster.connection import ray_session
from sweep_service.cluster.jobs import job_metadata
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.live.estimate import LiveEstimate
from sweep_service.reporting.live.progress import Progress
from sweep_service.run.admission.admit import Admission
from sweep_service.run.admission.checks import check_machines, check_rows
from sweep_service.run.frozen_inputs import frozen_inputs, read_plugins
from sweep_service.run.request import SweepRequest
from sweep_service.scheduling.controls import Controls
from sweep_service.scheduling.sweep_state import SweepState
from sweep_service.stopping import defer_signals, stop_on_signals
from sweep_service.tracking.tracker import Tracker
from trainables.store.lease import check_free

CHECKS_PASSED = "The checks have passed"
"""`sweep submit` returns when it reads this in the job's log."""


def run_sweep(request: SweepRequest, progress: Progress) -> tuple[Results, dict[str, Any]]:
    """Run a sweep to its end, and return its results and the report's document.

    The quick checks come before Ray starts, and nothing is written until all have passed.
    """
    started = time.monotonic()
    stop_on_signals()
    # `held` outlasts Ray, so that no rank still writes when the folder is given up.
    with request.activate() as request, ExitStack() as held:
        folder, address = request.folder, request.address
        admission = Admission(request)
        sweep = admission.sweep
        check_free(folder.files)
        check_rows(sweep)
        modules = read_plugins(sweep)

        progress.log(f"{'Joining' if address else 'Starting'} Ray and checking the models…")
        with ray_session(address, job_metadata(sweep.settings.name, folder.files.url)):
            from sweep_service.cluster.placement import Placement  # Imports Ray.

            placement = Placement(sweep, folder, embedded=not address)
            if not folder.has_sweep:  # One that has begun may have nothing left to run.
                placement.start_first_rank()
            from sweep_service.run.cache.exchange import SharedCache  # Imports torch.
            from sweep_service.scheduling.ray_tune import run_with_tune

            _, warnings = check_machines(folder, sweep, survey=bool(address))
            taking = admission.take_folder(placement.has_gpu, modules, dry_run=True)
            lease, notes = held.enter_context(taking)
            for warning in warnings + notes:
                progress.log(f"Warning: {warning}.")
            progress.log(f"{CHECKS_PASSED}; results go to {folder.files.url}")

            tracker = held.enter_context(Tracker(folder, sweep.settings.tracking, progress.log))
            cache = SharedCache(folder, request.project, placement.has_gpu, progress.log)
            cache.fill()
            state = SweepState(folder, [tracker.enqueue, held.enter_context(cache.keeping())])
            state.remove_leftovers()
            held.enter_context(frozen_inputs(folder.files, sweep, modules))
            controls = Controls(state, sweep.settings.budget, progress.log, started)
            estimate = LiveEstimate(state, placement.trials_at_once)
            with progress.watch(state, estimate), defer_signals() as check_signals:
                checks = [check_signals, lease.check, estimate.refresh_if_due]
                checks.append(lambda: controls.poll(placement.allocation.gpus))
                run_with_tune(state, placement, checks, progress.log)
            estimate.refresh()

        from sweep_service.reporting.report import write_report  # Imports matplotlib.

        results = Results(folder)
        return results, write_report(folder, results)  # The tracker attaches it as `held` ends.
