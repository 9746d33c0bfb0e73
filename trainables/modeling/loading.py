"""Loading a model and its tokenizer."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from search_spaces.errors import BadInput
from search_spaces.model import TINY_RANDOM
from trainables.modeling.tiny import tiny_model, tiny_tokenizer
from trainables.store.records import Source


def load_tokenizer(source: Source) -> Any:
    if source.name == TINY_RANDOM:
        return tiny_tokenizer()
    return AutoTokenizer.from_pretrained(source.name, revision=source.revision)


def load_module(source: Source) -> Any:
    """The model in float32, with dropout off: dropout would tie results to the batching."""
    if source.name == TINY_RANDOM:
        return tiny_model().eval()
    module, found = AutoModelForCausalLM.from_pretrained(
        source.name, revision=source.revision, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(found["missing_keys"]):
        raise BadInput(
            f"{source.name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "which would be scored at random values"
        )
    return module.eval()


def load_outline(source: Source) -> Any:
    """The model's modules and shapes, without its weights."""
    if source.name == TINY_RANDOM:
        return tiny_model()
    config = AutoConfig.from_pretrained(source.name, revision=source.revision)
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)
