"""The model that a rank keeps loaded between trials."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import IO

import numpy as np
import torch

from search_spaces.schema.model import Template
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.store.records import ModelSource


class ModelCache:
    """Keeps one model loaded, so that a rank's next trial need not load it again.

    Before a model is first trained, its weights are written to a temporary file, and later calls of
    `load` restore them from there. So memory never holds a second copy.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._key: tuple[str, Template, bool] | None = None
        self._model: LanguageModel | None = None
        self._initial_weights: IO[bytes] | None = None

    def load(
        self,
        source: ModelSource,
        template: Template,
        bf16: bool,
        to_train: bool,
        fetch: Callable[[ModelSource], AbstractContextManager[ModelSource]] = nullcontext,
    ) -> LanguageModel:
        """Return the model with `source`'s weights. `fetch` makes its files local."""
        key = (source.digest, template, bf16)
        if key != self._key or self._model is None or self._model.partitioned:
            self._key = self._model = self._initial_weights = None
            with fetch(source) as local:
                module = load_module(local).to(self.device)
                ends = module.generation_config.eos_token_id
                chat = ChatEncoder(load_tokenizer(local), template, ends)
            self._key, self._model = key, LanguageModel(module, chat, source.digest, bf16)
        model = self._model
        if self._initial_weights:
            self._initial_weights.seek(0)
            for parameter in model.module.parameters():
                parameter.detach().copy_(torch.from_numpy(np.load(self._initial_weights)))
        elif to_train:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            for parameter in model.module.parameters():
                np.save(file, parameter.detach().cpu().numpy())
            self._initial_weights = file
        model.module.zero_grad()
        model.digest = source.digest
        return model
