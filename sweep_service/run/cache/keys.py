"""The names of the shared cache's entries.

A run folder's keys leave out what cannot change within one sweep. These add it:

- the code, the libraries and the kind of device;
- the kinds of the rows, which decide how the same text is tokenised and labelled;
- the weights that a fine-tune really gave, since on a GPU two runs of one recipe differ;
- the very scores that others were measured against;
- the contents of whatever a plug-in benchmark is given by path.

Each function returns None if the folder does not yet hold what the value depends on, or if the
value may not be shared.
"""

from search_spaces.errors import BadInput
from search_spaces.paths import Location
from search_spaces.schema.components import PlugIn
from trainables.modeling.loading.sources import locate_model
from trainables.plugins.imports import data_file_hashes
from trainables.runtime.sharing import benchmark_rows, reference_environment
from trainables.store.checksums import read_record
from trainables.store.environment import environment
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest
from trainables.store.layout import model_checksums_path
from trainables.store.records import BuiltModel, CellRecord, History, ModelSource, Role


def model_key(cell: CellRecord, role: Role, device: str) -> str:
    reference, code = cell.references[role], reference_environment(cell, device)
    return f"model-{digest(reference.model.built_by, cell.row_kinds.get(role), code)}"


def scores_key(
    folder: RunFolder, cell: CellRecord, role: Role, device: str, plugin: str
) -> str | None:
    """`plugin` is the cell's `plugin_inputs`."""
    reference, against = cell.references[role], None
    if not (cell.shares_scores and (weights := _weights(folder, reference.model))):
        return None
    if cell.reference_trial and role != cell.against:
        if not (history := completed(folder, cell.reference_trial)):
            return None
        if not (against := history.steps[-1].examples_checksum):
            return None
    # `scored_by` may leave out the training rows, of which the stored sample answers quote some.
    rows, code = (benchmark_rows(cell), cell.row_kinds), reference_environment(cell, device)
    return f"scores-{digest(reference.scored_by, weights, against, rows, plugin, code)}"


def frozen_prefix(folder: RunFolder, cell: CellRecord, group: str, device: str) -> str | None:
    """A frozen value's name is this, followed by its key in the run folder."""
    weights = _weights(folder, cell.references["original"].model)
    return weights and f"frozen-{digest(group, weights, environment(device))}-"


def plugin_inputs(cell: CellRecord) -> str | None:
    """A hash of the files and models that a plug-in benchmark is given. A built-in pins its own."""
    if not isinstance(benchmark := cell.settings.benchmark, PlugIn):
        return ""
    paths = [text for key, text, kind in cell.paths() if _is_benchmarks_model(key, kind)]
    try:
        return digest(data_file_hashes(benchmark), [locate_model(text).digest for text in paths])
    except (BadInput, OSError):
        return None


def completed(folder: RunFolder, trial_id: str) -> History | None:
    trial = folder.trial(trial_id)
    history = trial.history() if trial.has_records else None
    return history if history and history.state == "completed" else None


def built_files(folder: RunFolder, trial_id: str) -> dict[str, str] | None:
    """The checksums of the files of a model that the folder holds."""
    path = model_checksums_path(trial_id)
    is_there = completed(folder, trial_id) and folder.files.exists(path)
    return read_record(folder.files, path, BuiltModel).files if is_there else None


def _weights(folder: RunFolder, model: ModelSource) -> str | None:
    if not model.built_by:
        return model.digest
    return digest(files) if (files := built_files(folder, model.built_by)) else None


def _is_benchmarks_model(key: str, kind: Location) -> bool:
    return key.startswith("benchmark.") and kind is Location.MODEL
