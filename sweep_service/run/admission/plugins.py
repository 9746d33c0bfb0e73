"""The dry run of a sweep's plug-ins, as a refusal or as warnings."""

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Sweep
from sweep_service.privacy import has_private_rows, method_has_private_rows
from sweep_service.run.admission.checks import CheckedCells
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord


def check_plugins(
    folder: RunFolder, sweep: Sweep, checked: CheckedCells, has_gpu: bool, embedded: bool
) -> list[str]:
    """Refuse a plug-in that would fail in a trial, and return a warning for each that may.

    Those that the folder has already admitted, unedited, are not run again.
    """
    stored = folder.cells if folder.has_sweep else {}
    cells = [c for c in checked.cells if c.settings.plugins and not _is_same(c, stored.get(c.id))]
    if not cells:
        return []
    from trainables.runtime.dry_run.check import find_faults  # Imports torch.

    warnings = []
    for fault in find_faults(cells, checked.benchmark, has_gpu, embedded):
        cell = fault.stage.cell
        is_task = fault.stage.plugins[0] in cell.settings.tasks.values()
        is_private = has_private_rows(cell) or method_has_private_rows(cell) or cell.plugin_paths
        text = fault.describe(sweep.settings.report.quote_rows or not (is_private or is_task))
        command = "sweep evaluate --task" if is_task else f"sweep try --cell {cell.id}"
        if fault.is_certain:
            raise BadInput(f"{text}\n(in the cell {cell.title}; `{command}` gives the traceback)")
        warnings.append(
            f"{text}\nThe sweep goes on, since the dry run's model, rows, settings or device may "
            f"be the cause; `{command}` runs it on the real ones"
        )
    return warnings


def _is_same(cell: CellRecord, stored: CellRecord | None) -> bool:
    return stored is not None and (cell.code, cell.tasks) == (stored.code, stored.tasks)
