"""A trial's rows, once they are known to be the ones that the sweep hashed."""

from dataclasses import dataclass

from search_spaces.data_paths import data_paths
from search_spaces.errors import BadInput, ChangedInput
from search_spaces.sweep import CellSettings
from trainables.downstream.opening import open_task
from trainables.inputs.copies import Copies
from trainables.interfaces import Benchmark
from trainables.keys import METHOD_DATA, data_hashes, finetune_key, method_hashes
from trainables.method_factory import method_class
from trainables.plugins import open_benchmark
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest
from trainables.store.records import CellRecord, Trial


@dataclass(frozen=True)
class Inputs:
    cell: CellRecord
    """With settings that name where its rows are read from."""
    benchmark: Benchmark


def checked_inputs(folder: RunFolder, trial: Trial) -> Inputs:
    """Read from the driver's copies. Rows that have none, as large ones, must be unchanged."""
    cell = folder.cells[trial.cell]
    copied = Copies.of(folder.files).applied_to(cell.settings)
    # A plug-in's rows may depend on where its data is, and then the copy does not give them.
    for settings in [copied, cell.settings] if copied != cell.settings else [copied]:
        try:
            benchmark = open_benchmark(settings.benchmark)
            cause = _difference(folder, cell, trial, settings, benchmark)
        except (BadInput, OSError):
            if settings != cell.settings:
                continue
            raise
        if not cause:
            return Inputs(cell.model_copy(update={"settings": settings}), benchmark)
    places = ", ".join(map(str, data_paths(cell.settings))) or cell.settings.benchmark.name
    raise ChangedInput(
        f"{places} has changed since the sweep began, or gives other rows each time ({cause}); "
        "put it back as it was"
    )


def _difference(
    folder: RunFolder, cell: CellRecord, trial: Trial, settings: CellSettings, benchmark: Benchmark
) -> str | None:
    """Names some rows that this trial reads, and whose hash is not the stored one."""
    found, stored = data_hashes(benchmark), dict(cell.data)
    if not trial.role and any(name.startswith(METHOD_DATA) for name in stored):
        found |= method_hashes(method_class(settings.method).check(settings, benchmark.episodes()))
    if trial.stage == "finetune" and trial.role and cell.base:
        rows, version = benchmark.reference_rows(trial.role), folder.manifest.key_version
        found[trial.role] = finetune_key(cell.base, rows, settings.model, cell.bf16, version)
        stored[trial.role] = cell.references[trial.role].model.digest
    if trial.task and (expected := cell.tasks[trial.task].data):
        task = open_task(settings.tasks[trial.task], settings, benchmark)
        found[trial.task], stored[trial.task] = digest(task.data()), expected
    return next((f"{k} differs" for k, each in found.items() if stored.get(k) != each), None)
