"""Models that were loaded, pinned or merged as something else than they are."""

from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.model import TINY_RANDOM
from search_spaces.train import Lora
from trainables.modeling.loading import load_outline
from trainables.modeling.merging import adapted_tied_layers
from trainables.modeling.model_files import check_plain_weights
from trainables.modeling.sources import is_partly_pinned
from trainables.modeling.trainable_weights import add_adapter
from trainables.rescoring.stored import StoredCell
from trainables.store.records import Source


def changed(stored: StoredCell) -> str | None:
    pinned = (stored.cell.base, *(each.model for each in stored.cell.references.values()))
    for source in stored.models:
        try:
            if source.name != TINY_RANDOM:
                check_plain_weights(source.name, source.revision)
        except BadInput:
            return "its model was quantised, or had an adapter beside its weights"
    for pin in pinned:
        if pin and not pin.revision and Path(pin.name).is_dir() and is_partly_pinned(pin):
            return "its model's hash left out files that decide the scores"
    original = stored.cell.references["original"].model
    # Original may have moved since, and then only its new place is known.
    here = [each for each in stored.models if each.name == original.name] or stored.models
    for lora in _merged_adapters(stored):
        if any(_adapts_a_tied_layer(source, lora) for source in here):
            return "its tasks ran on an adapter that was merged into both head and embeddings"
    return None


def _merged_adapters(stored: StoredCell) -> set[Lora]:
    """Those of the trials on which a task has stored a finding, or has diverged."""
    tasks = (e.trial for e in stored.histories if e.steps or e.state == "diverged")
    on_winners = (task for task in tasks if task.subject and not task.role)
    found = (stored.cell.trial_settings(task.sampled).train.lora for task in on_winners)
    return {lora for lora in found if lora and lora.targets}


def _adapts_a_tied_layer(source: Source, lora: Lora) -> bool:
    return bool(adapted_tied_layers(add_adapter(load_outline(source), lora, seed=0)))
