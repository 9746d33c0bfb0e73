"""The published checkpoints that are meant to be read with another model's tokenizer."""

import re

from trainables.modeling.loading.sources import locate_model
from trainables.store.records import ModelSource

# A pattern for the hub id → the model whose tokenizer its authors' code loads.
_TOKENIZERS = {r"muse-bench/MUSE-(News|Books)_(target|retrain)": "meta-llama/Llama-2-7b-hf"}


def tokenizer_source(source: ModelSource) -> ModelSource:
    """Where a model's tokenizer is: with the model, unless it is one of those."""
    for pattern, name in _TOKENIZERS.items():
        if source.revision and re.fullmatch(pattern, source.name, re.IGNORECASE):
            return locate_model(name)
    return source
