"""Sentence embeddings from a frozen model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel

from search_spaces.errors import BadInput
from search_spaces.schema.model import TINY_MODELS
from trainables.modeling.forward.packing import group_by_length, pad_right
from trainables.modeling.loading.pretrained import load_pretrained, load_tokenizer
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model
from trainables.store.records import ModelSource

# Where sentence-transformers cuts a text for all-MiniLM-L6-v2.
_MAX_TOKENS = 256
_BATCH_TOKENS = 2048


def locate_encoder(name: str) -> ModelSource:
    try:
        return locate_model(name)
    except BadInput as error:
        raise BadInput(f"method.encoder: {error}") from None


@torch.no_grad()
def embed_texts(encoder: ModelSource, texts: Sequence[str]) -> Tensor:
    """(texts, features), on the CPU: each text's mean last state, scaled to length 1."""
    tokenizer, model = _load_encoder(encoder)
    encoded = tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS) if texts else {}
    rows = [tuple(ids) or (tokenizer.eos_token_id,) for ids in encoded.get("input_ids", ())]
    sums = torch.empty(len(rows), model.config.hidden_size)
    for group in group_by_length(map(len, rows), _BATCH_TOKENS):
        layout = pad_right([rows[i] for i in group])
        inputs = {name: tensor.to(model.device) for name, tensor in layout.inputs.items()}
        states = model(**inputs).last_hidden_state
        sums[group] = (states * inputs["attention_mask"][..., None]).sum(1).float().cpu()
    return torch.nn.functional.normalize(sums)


@lru_cache(maxsize=1)
def _load_encoder(source: ModelSource) -> tuple[Any, Any]:
    """Kept between trials, on the GPU if this process uses one."""
    if source.name in TINY_MODELS:
        model = tiny_model(source.name).model
    else:
        model = load_pretrained(AutoModel, source, unused=("pooler.",))
    return load_tokenizer(source), model.eval().to("cuda" if torch.cuda.is_initialized() else "cpu")
