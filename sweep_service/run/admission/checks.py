"""The checks before a sweep starts, which `sweep run` and `sweep doctor` share.

Each raises `BadInput` on a fault, and none leaves anything in the run folder.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from search_spaces.loading.cells import Sweep
from search_spaces.planning.mistakes import seed_warnings
from sweep_service.cluster.bundle import local_paths
from sweep_service.cluster.machine import Machine, package_versions, version_changes
from sweep_service.cluster.resource_warnings import resource_warnings
from sweep_service.privacy import check_no_credentials, redacted_cautions
from sweep_service.run.admission.continuation import match_stored_cells
from sweep_service.run.admission.scoring_upgrade import scoring_changes, upgrade_notice
from sweep_service.run.export.template import inherit_export_templates
from trainables.benchmarks.factory import open_benchmark
from trainables.interfaces import Benchmark
from trainables.plugins.tracebacks import refusing_users_errors
from trainables.store.folder import RunFolder
from trainables.store.layout import BUNDLE, LEASES, SWEEP_FILE
from trainables.store.lease import lease_numbers
from trainables.store.output_folder import check_output_folder
from trainables.store.records import SCORING_VERSION, CellRecord

if TYPE_CHECKING:
    from trainables.runtime.preflight import Preflight


def check_folder(folder: RunFolder, sweep: Sweep) -> Sweep:
    """Refuse a folder that holds anything but this sweep. Return the sweep as it would run there.

    Cells that the folder already has keep their ids, and an exported model brings its template.
    """
    check_no_credentials(folder, sweep)
    folder.files.check_writable()
    sweep = inherit_export_templates(sweep, folder)
    if folder.has_sweep:
        return match_stored_cells(folder, sweep)
    check_new_folder(folder)
    return sweep


def check_new_folder(folder: RunFolder) -> None:
    """Refuse a folder without a manifest, if a sweep would overwrite something in it."""
    folder.check_manifest_not_lost()
    # A lease without a manifest is that of a driver which was writing its first files.
    leases = lease_numbers(folder.files)
    only_leases = leases and len(leases) == len(folder.files.names(LEASES))
    check_output_folder(folder.files, (LEASES, SWEEP_FILE, BUNDLE) if only_leases else ())


def check_rows(sweep: Sweep) -> None:
    """Read each benchmark's rows. That is quick and finds the commonest mistakes."""
    settings = {c.settings.benchmark.model_dump_json(): c.settings.benchmark for c in sweep.cells}
    with refusing_users_errors():
        for benchmark in map(open_benchmark, settings.values()):
            benchmark.test_data(), benchmark.episodes()


def check_machines(
    folder: RunFolder, sweep: Sweep, survey: bool
) -> tuple[list[Machine], list[str]]:
    """The machines that can run trials, and warnings about their versions, memory and disk.

    With `survey`, each node of the connected Ray is asked. Otherwise only this machine counts.
    """
    # A sweep that has begun already fills part of the disk that it needs.
    free_disk = None if folder.has_sweep else folder.files.free_bytes()
    if survey:
        from sweep_service.cluster.survey import survey_cluster  # Imports Ray.

        machines, warnings = survey_cluster(folder.files, local_paths(sweep))
    else:
        machines, warnings = [Machine.here()], []
    return machines, warnings + resource_warnings(sweep, machines, free_disk)


@dataclass(frozen=True)
class CheckedCells:
    """The cells as the manifest will hold them, and what was learned in checking them."""

    cells: list[CellRecord]
    preflight: "Preflight"
    key_version: int
    starts_again: bool
    """Whether fixes to the scoring change the folder's stored results, which must be archived."""
    warnings: list[str]

    def benchmark(self, cell: CellRecord) -> Benchmark:
        return self.preflight.benchmark(cell, self.key_version)


def check_cells(folder: RunFolder, sweep: Sweep, has_gpu: bool) -> CheckedCells:
    """Check that every cell can train, and work out the keys that it has in this folder."""
    from trainables.runtime.preflight import Preflight  # Imports torch.

    stored = folder.manifest if folder.has_sweep else None
    preflight = Preflight(has_gpu, (*stored.earlier_versions, *stored.cells) if stored else ())
    key_version = stored.key_version if stored else SCORING_VERSION
    cells, warnings = [preflight.examine(cell, key_version) for cell in sweep.cells], []
    if changes := stored and scoring_changes(folder, cells, preflight):
        key_version = SCORING_VERSION
        cells = [preflight.examine(cell.as_new(), key_version) for cell in sweep.cells]
        warnings.append(upgrade_notice(folder, changes))
    elif versions := stored and version_changes(stored.versions, package_versions()):
        warnings.append(f"this sweep began with other versions: {', '.join(versions)}")
    warnings += seed_warnings(sweep)
    quote_rows = sweep.settings.report.quote_rows
    warnings += dict.fromkeys(note for c in cells for note in redacted_cautions(c, quote_rows))
    warnings += dict.fromkeys(note for cell in cells for note in cell.left_out_notes)
    return CheckedCells(cells, preflight, key_version, bool(changes), warnings)
