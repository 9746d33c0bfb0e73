"""Dropout on an adapter's inputs that depends on the row alone, whichever rank or pass has it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn


class AdapterDropout:
    """While it is `applied`, each pass must hold one row, and set `key` to what names that row."""

    def __init__(self, module: nn.Module, rate: float) -> None:
        named = module.named_modules() if rate else ()
        self._layers = [layer for name, layer in named if ".lora_A." in name]
        self._rate, self.is_on = rate, bool(self._layers)
        self.key: tuple[int, ...] = ()

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for number, layer in enumerate(self._layers):
                hooks.enter_context(layer.register_forward_pre_hook(partial(self._drop, number)))
            yield

    def _drop(self, number: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        # Seeded anew, so that a checkpointed block draws the same mask when it is run again.
        seed = np.random.SeedSequence([*self.key, number]).generate_state(1)[0]
        generator = torch.Generator(inputs[0].device).manual_seed(int(seed))
        draws = torch.rand(inputs[0].shape, generator=generator, device=generator.device)
        return inputs[0] * (draws >= self._rate) / (1 - self._rate)
