"""How likely a classifier finds it that generated text is not gibberish."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from trainables.modeling.loading.pretrained import load_pretrained, load_tokenizer
from trainables.store.records import ModelSource

# OpenUnlearning's settings.
_BATCH = 32
_MAX_TOKENS = 32


@torch.no_grad()
def fluency_scores(classifier: ModelSource, texts: Sequence[str]) -> list[float]:
    tokenizer, model = _load_classifier(classifier)
    scores = []
    for start in range(0, len(texts), _BATCH):
        batch = list(texts[start : start + _BATCH])
        inputs = tokenizer(
            batch, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
        )
        scores += model(**inputs.to(model.device)).logits.softmax(-1)[:, 0].tolist()
    return scores


@lru_cache(maxsize=1)
def _load_classifier(source: ModelSource) -> tuple[Any, Any]:
    """Kept between trials, on the GPU if this process uses one."""
    model = load_pretrained(AutoModelForSequenceClassification, source)
    return load_tokenizer(source), model.to("cuda" if torch.cuda.is_initialized() else "cpu")
