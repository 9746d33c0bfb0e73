"""`sweep run`: check everything, then run whatever the folder does not hold yet."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from search_spaces.cells import Sweep
from sweep_service.admission import admit, checked_against, store_manifests
from sweep_service.checks import check_nodes, check_rows
from sweep_service.cluster.connection import configure_ray, connected
from sweep_service.cluster.fit import misfits
from sweep_service.cluster.machine import Machine, package_versions, version_changes
from sweep_service.frozen_inputs import check_unedited, frozen_inputs, read_plugins
from sweep_service.privacy import shown_cautions
from sweep_service.reporting.late_resamplings import store_late_resamplings
from sweep_service.reporting.progress import Progress
from sweep_service.reporting.results import Results
from sweep_service.request import Request
from sweep_service.retention import leftovers
from sweep_service.scheduling.campaign import Campaign
from sweep_service.stopping import deferring_signals, stop_on_signals
from sweep_service.tracking.tracker import Tracker
from sweep_service.upgrade import check_cells, set_aside, upgrade_notice
from trainables.store.folder import RunFolder
from trainables.store.lease import check_free, leased

ADMITTED = "The checks have passed"


def run_sweep(request: Request, progress: Progress) -> tuple[Results, dict[str, Any]]:
    """The results and the report's document. Nothing stays written unless all checks pass."""
    stop_on_signals()
    configure_ray(request.address)
    request = request.packed() if request.address else request
    folder, address = request.folder, request.address
    sweep = checked_against(folder, request.sweep)
    check_free(folder.files)
    # `held` outlasts Ray, so that no rank still writes when the folder is given up.
    with request.unpacked(), ExitStack() as held:
        check_rows(sweep)
        modules = read_plugins(sweep)
        progress.say(f"{'Joining' if address else 'Starting'} Ray and checking the models…")
        with connected(address):
            # These import Ray, and torch, which are slow.
            from sweep_service.cluster.placement import Placement
            from sweep_service.scheduling.tuning import Checks, tune_campaign

            placement = Placement(sweep, folder, embedded=not address)
            warnings = _machine_warnings(sweep, folder, embedded=not address)
            checked = check_cells(folder, sweep, placement.has_gpu)
            cells, preflight = checked.cells, checked.preflight
            check_unedited(modules)
            tenure = held.enter_context(leased(folder.files))
            folder.refresh()  # Another driver may have come and gone during the checks.
            checked_against(folder, request.sweep)
            if checked.changes:
                warnings.append(upgrade_notice(folder, checked.changes))
                set_aside(folder)
            found = request.plugin_folders, request.carried
            admit(folder, sweep, cells, *found, key_version=preflight.key_version)
            store_manifests(folder, preflight.benchmark)
            store_late_resamplings(folder, preflight.benchmark)
            quote = sweep.outline.report.quote_rows
            warnings += dict.fromkeys(note for c in cells for note in shown_cautions(c, quote))
            if changed := version_changes(folder.manifest.versions, package_versions()):
                warnings.append(f"this sweep began with other versions: {', '.join(changed)}")
            for warning in warnings:
                progress.say(f"Warning: {warning}.")
            progress.say(f"{ADMITTED}; results go to {folder.files.url}")
            tracker = held.enter_context(Tracker(folder, sweep.outline.tracking, progress.say))
            campaign = Campaign(folder, [tracker.notice])
            folder.files.discard(leftovers(folder, campaign.histories))
            held.enter_context(frozen_inputs(folder.files, sweep, modules))
            with progress.watching(campaign), deferring_signals() as check_signals:
                tidy = partial(placement.free_abandoned, campaign.running)
                checks: Checks = [check_signals, tenure.check, tidy]
                tune_campaign(campaign, placement, checks, progress.say)
        from sweep_service.reporting.report import write_report

        results = Results(folder)  # Before the tracker ends, so that it attaches the report.
        return results, write_report(folder, results)


def _machine_warnings(sweep: Sweep, folder: RunFolder, embedded: bool) -> list[str]:
    # A sweep under way already fills part of the disk that it needs.
    free = None if folder.holds_a_sweep else folder.files.free_bytes()
    if embedded:
        return misfits(sweep, [Machine.here()], free)
    nodes, notes = check_nodes(sweep, folder.files, free)
    return notes if nodes else [*notes, "no worker is up yet to show that it sees the run folder"]
