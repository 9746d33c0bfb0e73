"""What to say of a folder that an earlier version of the scoring filled, from its records alone.

Only resuming can be sure of most faults, since that takes the tokenizer and the rows.
"""

from collections.abc import Iterator

from search_spaces.schema.model import TINY_MODELS
from search_spaces.schema.settings import GENERATED
from trainables.rescoring.old_cautions import faults_in_own_rows
from trainables.rescoring.rounded_weights import fault_under_bf16
from trainables.store.records import CellRecord, Manifest


def old_scoring_warnings(manifest: Manifest) -> list[str]:
    """The warning for a report on this folder, if an earlier scoring may have affected it."""
    if manifest.replaced:
        return [
            "An earlier release scored this sweep, and fixes since change its results, so do not "
            "publish these numbers. It was run again, in the folder that holds this one."
        ]
    cells = manifest.cells if manifest.scoring_version < 2 else ()
    faults = [fault for cell in cells for fault in faults_in_own_rows(cell)]
    faults += filter(
        None, map(fault_under_bf16, manifest.cells if manifest.scoring_version < 3 else ())
    )
    if known := dict.fromkeys(faults):
        return [
            f"An earlier release scored this sweep wrongly ({'; '.join(known)}), so do not "
            "publish these numbers. `sweep resume` runs it again."
        ]
    if possible := dict.fromkeys(fault for cell in cells for fault in _possible_faults(cell)):
        return [
            f"An earlier release scored this sweep, and fixes since (to {'; '.join(possible)}) may "
            "change these numbers. `sweep resume` checks, and runs it again only if they do."
        ]
    return []


def _possible_faults(cell: CellRecord) -> Iterator[str]:
    settings, arguments = cell.settings, cell.settings.benchmark.arguments
    is_built_in = all(model.name in TINY_MODELS for model in cell.reference_models)
    if not is_built_in or settings.model.template.chat not in ("auto", "plain"):
        yield "which tokens are labelled, and how models are loaded and batched"
    tasks = settings.downstream
    if arguments.get("max_new_tokens") != 0 or tasks.long_context or tasks.lm_eval:
        yield "where answers end, and ROUGE"
    if settings.benchmark.name == "own" or arguments.get("data") not in (None, GENERATED):
        yield "how data files are read"
