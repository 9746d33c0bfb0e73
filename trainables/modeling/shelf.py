"""The model that a rank keeps loaded between trials."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import IO

import numpy as np
import torch

from search_spaces.model import Template
from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading import load_module, load_tokenizer
from trainables.store.records import Source


class Shelf:
    """Holds one model. Its starting weights wait in an unnamed file, not in a second model."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._key: tuple[str, Template, bool] | None = None
        self._model: LanguageModel | None = None
        self._start: IO[bytes] | None = None

    def take(
        self,
        source: Source,
        template: Template,
        bf16: bool,
        to_train: bool,
        fetch: Callable[[Source], AbstractContextManager[Source]] = nullcontext,
    ) -> LanguageModel:
        """The model, at the weights that `source` has. `fetch` makes its files local."""
        key = (source.digest, template, bf16)
        if key != self._key or self._model is None or self._model.partitioned:
            self._key = self._model = self._start = None
            with fetch(source) as local:
                module = load_module(local).to(self.device)
                chat = Chat(load_tokenizer(local), template, module.generation_config.eos_token_id)
            self._key, self._model = key, LanguageModel(module, chat, source.digest, bf16)
        model = self._model
        if self._start:
            self._start.seek(0)
            for parameter in model.module.parameters():
                parameter.detach().copy_(torch.from_numpy(np.load(self._start)))
        elif to_train:
            start = tempfile.TemporaryFile()  # noqa: SIM115
            for parameter in model.module.parameters():
                np.save(start, parameter.detach().cpu().numpy())
            self._start = start
        model.module.zero_grad()
        model.digest = source.digest
        return model
