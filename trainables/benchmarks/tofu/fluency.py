"""How likely a classifier finds it that generated text is not gibberish."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from trainables.store.records import Source

# OpenUnlearning's settings.
_BATCH = 32
_MAX_TOKENS = 32


class FluencyClassifier:
    def __init__(self, source: Source) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(source.name, revision=source.revision)
        self._model = AutoModelForSequenceClassification.from_pretrained(
            source.name, revision=source.revision, dtype=torch.float32
        )

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> list[float]:
        scores = []
        for start in range(0, len(texts), _BATCH):
            inputs = self._tokenizer(
                list(texts[start : start + _BATCH]),
                padding=True,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            )
            scores += self._model(**inputs).logits.softmax(-1)[:, 0].tolist()
        return scores
