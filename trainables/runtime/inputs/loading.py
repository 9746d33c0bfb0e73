"""A trial's rows, once they are known to be the ones that the sweep hashed."""

from dataclasses import dataclass, replace

from search_spaces.errors import BadInput, ChangedInput
from search_spaces.schema.sweep import CellSettings
from trainables.benchmarks.factory import open_benchmark
from trainables.interfaces import Benchmark
from trainables.methods.factory import check_method, method_class
from trainables.runtime.inputs.copies import InputCopies
from trainables.runtime.keys import data_hashes, finetune_key, method_hashes
from trainables.runtime.trial_config import TrialConfig, trial_config
from trainables.store.folder import RunFolder
from trainables.store.records import METHOD_DATA_PREFIX, CellRecord, Trial
from trainables.tasks.factory import build_task, data_hash


@dataclass(frozen=True)
class TrialInputs:
    """A trial's cell and its opened benchmark."""

    cell: CellRecord
    """With settings that name where its rows are read from."""
    benchmark: Benchmark


def load_inputs(folder: RunFolder, trial: Trial) -> TrialInputs:
    """Open a trial's benchmark, and raise `ChangedInput` unless its rows have their stored hashes.

    Rows are read from the driver's copies, or from their own files if there is no copy.
    """
    cell = folder.cells[trial.cell]
    copied = InputCopies.load(folder.files).redirect(cell)
    # A plug-in's rows may depend on where its data is, and then the copy does not give them.
    for settings in [copied, cell.settings] if copied != cell.settings else [copied]:
        try:
            benchmark = open_benchmark(settings.benchmark, folder.manifest.key_version)
            cause = _difference(folder, cell, trial, settings, benchmark)
        except (BadInput, OSError):
            if settings != cell.settings:
                continue
            raise
        if not cause:
            return TrialInputs(cell.model_copy(update={"settings": settings}), benchmark)
    paths = ", ".join(map(str, cell.data_paths())) or cell.settings.benchmark.name
    raise ChangedInput(
        f"{paths} has changed since the sweep began, or gives other rows each time ({cause}); "
        "put it back as it was"
    )


def attempt_config(inputs: TrialInputs, trial: Trial, halvings: int) -> TrialConfig:
    """As `trial_config`, without the gradient checkpointing of a retry if the method refuses it."""
    config, settings = trial_config(inputs.cell, trial, halvings), inputs.cell.settings
    train = config.settings.train
    if not trial.role and train.gradient_checkpointing > settings.train.gradient_checkpointing:
        try:
            check_method(settings.model_copy(update={"train": train}), inputs.benchmark.episodes())
        except BadInput:
            train = train.model_copy(update={"gradient_checkpointing": False})
    return replace(config, settings=config.settings.model_copy(update={"train": train}))


def _difference(
    folder: RunFolder, cell: CellRecord, trial: Trial, settings: CellSettings, benchmark: Benchmark
) -> str | None:
    """Names some rows that this trial reads, and whose hash is not the stored one."""
    actual, stored = data_hashes(benchmark), dict(cell.data)
    if not trial.role and any(name.startswith(METHOD_DATA_PREFIX) for name in stored):
        actual |= method_hashes(method_class(settings.method).check(settings, benchmark.episodes()))
    if trial.stage == "finetune" and trial.role and cell.base:
        rows, version = benchmark.reference_rows(trial.role), folder.manifest.key_version
        actual[trial.role] = finetune_key(cell.base, rows, settings.model, cell.bf16, version)
        stored[trial.role] = cell.references[trial.role].model.digest
    if trial.task and (expected := cell.tasks[trial.task].data):
        task = build_task(settings.tasks[trial.task], settings, benchmark)
        name = f"the data of {trial.task}"
        actual[name], stored[name] = data_hash(task, settings.tasks[trial.task]), expected
    return next((f"{k} differs" for k, value in actual.items() if stored.get(k) != value), None)
