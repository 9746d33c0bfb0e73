"""Models that were loaded, pinned or merged as something else than they are."""

from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.schema.model import TINY_MODELS
from search_spaces.schema.train import Lora
from trainables.modeling.loading.merging import adapted_tied_layers
from trainables.modeling.loading.model_files import check_plain_weights
from trainables.modeling.loading.pretrained import load_meta_model
from trainables.modeling.loading.sources import is_partly_pinned
from trainables.modeling.trainable_weights import add_adapter
from trainables.rescoring.stored_cell import StoredCell


def find_change(stored: StoredCell) -> str | None:
    pinned = (stored.cell.base, *stored.cell.reference_models)
    for source in stored.models:
        try:
            if source.name not in TINY_MODELS:
                check_plain_weights(source.name, source.revision)
        except BadInput:
            return "its model was quantised, or had an adapter beside its weights"
    for pin in pinned:
        if pin and not pin.revision and Path(pin.name).is_dir() and is_partly_pinned(pin):
            return "its model's hash left out files that decide the scores"
    original = stored.cell.references["original"].model
    # Original may have moved since, and then only its new place is known.
    sources = [model for model in stored.models if model.name == original.name] or stored.models
    for lora in _merged_adapters(stored):
        if any(adapted_tied_layers(add_adapter(load_meta_model(s), lora, seed=0)) for s in sources):
            return "its tasks ran on an adapter that was merged into both head and embeddings"
    return None


def _merged_adapters(stored: StoredCell) -> set[Lora]:
    """Those of the trials on which a task has stored a finding, or has diverged."""
    tasks = (run.trial for run in stored.histories if run.steps or run.state == "diverged")
    on_winners = (task for task in tasks if task.subject and not task.role)
    adapters = (stored.cell.trial_settings(task.sampled).train.lora for task in on_winners)
    return {lora for lora in adapters if lora and lora.targets}
