"""`sweep run`: check everything, then run the sweep to its report."""

from contextlib import ExitStack

from search_spaces.cells import Sweep
from sweep_service.admission import admit, changed_versions, check_settings
from sweep_service.cluster.connection import connected
from sweep_service.reporting.progress import Progress
from sweep_service.scheduling.campaign import Campaign
from sweep_service.tracking.address import tracking_uri
from trainables.plugins import open_benchmark
from trainables.store.folder import RunFolder
from trainables.store.lease import leased


def run_sweep(sweep: Sweep, folder: RunFolder, address: str | None, progress: Progress) -> None:
    """Run whatever the folder does not hold yet. Nothing is written until all checks pass."""
    check_settings(folder, sweep)
    uri = tracking_uri(sweep.outline.tracking, folder)
    # Reading the rows takes a moment and finds the commonest mistakes, so it goes before Ray.
    benchmarks = {
        cell.settings.benchmark.model_dump_json(): cell.settings.benchmark for cell in sweep.cells
    }
    for benchmark in map(open_benchmark, benchmarks.values()):
        benchmark.test_data(), benchmark.episodes()

    progress.say("Starting Ray and checking the models…")
    with connected(address), ExitStack() as stack:
        # These import Ray, which `connected` had to configure first, and torch, which is slow.
        from sweep_service.cluster.capacity import Capacity
        from sweep_service.scheduling.tuning import tune_campaign
        from sweep_service.tracking.tracker import Tracker
        from trainables.preflight import Preflight

        capacity = Capacity.of_cluster()
        shapes = {cell.id: capacity.shape(cell.settings.train) for cell in sweep.cells}
        slots = max(map(capacity.slots, shapes.values()))
        cells = list(map(Preflight(capacity.has_gpu).examine, sweep.cells))
        stack.enter_context(leased(folder.files))
        admit(folder, sweep, cells)
        if changed := changed_versions(folder):
            progress.say(f"Warning: this sweep began with other versions: {', '.join(changed)}")
        experiment = sweep.outline.tracking.experiment or sweep.outline.name
        tracker = stack.enter_context(Tracker(folder, uri, experiment, progress.say))
        campaign = Campaign(folder, [tracker.notice])
        stack.enter_context(progress.watching(campaign))
        tune_campaign(campaign, shapes, min(slots, sweep.max_concurrent or slots))
