"""The model that a rank keeps loaded between trials."""

import gc
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from search_spaces.schema.model import Template
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.fast_paths import FastPaths
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.modeling.precision import round_model
from trainables.store.records import ModelSource


class ModelCache:
    """Holds one model at a time, and keeps what need not be done again for a rank's next trial.

    Weights that may have been trained are read again from the model's own files, so a rank keeps no
    copy of them anywhere. The tokenizer, and what was found out by probing the model, are kept.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._key: tuple[str, Template, bool, bool] | None = None
        self._known: tuple[ChatEncoder, FastPaths] | None = None
        self._model: LanguageModel | None = None
        self._is_untrained = False

    def load(
        self,
        source: ModelSource,
        template: Template,
        bf16: bool,
        to_train: bool,
        fetch: Callable[[ModelSource], AbstractContextManager[ModelSource]] = nullcontext,
        for_adapter: bool = False,
    ) -> LanguageModel:
        """Return the model with `source`'s weights. `fetch` makes its files local.

        With `bf16` they are rounded to bfloat16, unless an adapter is to be trained on them. The
        caller must have let go of the model that this returned before.
        """
        key = (source.digest, template, bf16, for_adapter)
        if key != self._key:
            self._key, self._known, self._is_untrained = key, None, False
        if not (self._model and self._is_untrained):
            self._free()
            with fetch(source) as local:
                module = load_module(local, self.device)
                ends = module.generation_config.eos_token_id
                chat, paths = self._known or (
                    ChatEncoder(load_tokenizer(local), template, ends),
                    None,
                )
            self._model = LanguageModel(module, chat, source.digest, bf16, paths)
            self._known = chat, self._model.fast_paths
            if bf16 and not for_adapter:
                round_model(self._model)
        self._is_untrained = not to_train
        return self._model

    def _free(self) -> None:
        """Only DeepSpeed's cycles need the garbage collector, which is slow.

        Those of ZeRO stages 1 and 2 keep the weights alive, and not their module.
        """
        weights = [weakref.ref(w) for w in self._model.module.parameters()] if self._model else []
        self._model = None
        if any(weight() is not None for weight in weights):
            gc.collect()
