"""Dropout on an adapter's inputs that depends on the row alone, whichever rank or pass has it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from trainables.modeling.forward.packing import Ids
from trainables.modeling.language_model import LanguageModel

# Padding a row by more than this share of a full pass costs more than a pass of its own.
_MOST_PADDING = 1 / 32


class AdapterDropout:
    """Draws each row's masks from a key that names the row, so rows can share a pass.

    Run `dropout.model`, which gives every sequence positions of its own, on one group at a time::

        with dropout.applied():
            for group in dropout.pass_groups(sequences):
                dropout.rows = [(keys[i], len(sequences[i])) for i in group]
                loss(dropout.model.run([sequences[i] for i in group])).backward()
    """

    def __init__(self, model: LanguageModel, rate: float) -> None:
        named = model.module.named_modules() if rate else ()
        self._layers = [layer for name, layer in named if ".lora_A." in name]
        self._model, self._rate = model, rate
        self._batches = bool(self._layers) and self._inputs_keep_their_rows()
        self.rows: Sequence[tuple[tuple[int, ...], int]] = ()
        """The key and the length of each sequence in the pass."""

    @property
    def model(self) -> LanguageModel:
        """The model without prefix trees, in which rows would share a position and its mask."""
        if not self._layers:
            return self._model
        unpacked = copy.copy(self._model)
        unpacked.fast_paths = replace(unpacked.fast_paths, prefix_trees=False)
        return unpacked

    def pass_groups(self, sequences: Sequence[Ids]) -> list[list[int]]:
        """The indices of the sequences that go through the model together."""
        if not self._layers:
            return [list(range(len(sequences)))]
        if not self._batches:
            return [[i] for i in range(len(sequences))]
        groups, slack = [], _MOST_PADDING * self._model.batch_tokens
        for allowed in self._model.pass_groups(sequences):
            longest_first = sorted(allowed, key=lambda i: -len(sequences[i]))
            while longest_first:
                shortest = len(sequences[longest_first[0]]) - slack
                groups.append([i for i in longest_first if len(sequences[i]) >= shortest])
                longest_first = longest_first[len(groups[-1]) :]
        return groups

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._hooked(self._drop):
            yield

    def _hooked(self, hook: Callable[[int, nn.Module, tuple[Tensor]], Tensor | None]) -> ExitStack:
        hooks = ExitStack()
        for number, layer in enumerate(self._layers):
            hooks.enter_context(layer.register_forward_pre_hook(partial(hook, number)))
        return hooks

    def _inputs_keep_their_rows(self) -> bool:
        """Whether every adapter reads (rows, width, features). One on the head does not."""
        shapes: dict[int, tuple[int, ...]] = {}

        def note(number: int, _: nn.Module, inputs: tuple[Tensor]) -> None:
            shapes[number] = inputs[0].shape[:-1]

        with self._hooked(note), torch.no_grad(), self._model.autocast():
            self.model.run([(5, 6, 7), (5, 8, 9)])
        return list(shapes.values()) == [(2, 3)] * len(self._layers)

    def _drop(self, number: int, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (values,) = inputs
        kept = torch.zeros_like(values, dtype=torch.bool)
        for row, (key, length) in enumerate(self.rows):
            own = kept[row, :length] if self._batches else kept
            # Seeded anew, so that a checkpointed block draws the same mask when it is run again.
            seed = np.random.SeedSequence([*key, number]).generate_state(1)[0]
            generator = torch.Generator(values.device).manual_seed(int(seed))
            own.copy_(torch.rand(own.shape, generator=generator, device=own.device) >= self._rate)
        return values * kept / (1 - self._rate)
