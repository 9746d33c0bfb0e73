"""What a loss sees of the forget or retain rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from trainables.modeling.chat import Tokens
from trainables.modeling.head import label_logprobs, widened
from trainables.modeling.language_model import Activations, LanguageModel

# What a loss can read of a model: its log-probabilities, or a block's output.
Quantity = Literal["logprobs"] | int


class Batch:
    """One micro-batch's labelled tokens, row after row in one flat dimension.

    `token_mean` and `row_mean` divide by the counts of the whole step, so a loss that ends in them
    gives the same gradient however the step is split among ranks and micro-batches.
    """

    def __init__(
        self,
        model: LanguageModel,
        rows: Sequence[Tokens],
        step_rows: Sequence[Tokens],
        activations: Callable[[Quantity], Activations],
        reference: Callable[[Quantity], Tensor],
        seed: int,
    ) -> None:
        self.seed = seed
        """The trial's seed, for a loss that draws something once."""
        self._model, self._rows, self._step_rows = model, rows, step_rows
        self._activations, self._reference = activations, reference

    @cached_property
    def labels(self) -> Tensor:
        """(tokens,)"""
        return self._tensor([label for row in self._rows for label in row.labels])

    @cached_property
    def lengths(self) -> Tensor:
        """(rows,): labelled tokens in each row."""
        return self._tensor([len(row.labels) for row in self._rows])

    @cached_property
    def logprobs(self) -> Tensor:
        """(tokens,): log p(label)."""
        model = self._model
        return label_logprobs(model.head, self._states(), self.labels, model.vocabulary)

    @cached_property
    def logits(self) -> Tensor:
        """(tokens, vocabulary): what predicts each label. Far larger than `logprobs`."""
        return widened(self._model.head(self._states()))

    def hidden(self, block: int) -> Tensor:
        """(tokens, features): a decoder block's output at the labelled tokens themselves."""
        found = self._activations(block)
        return widened(found.blocks[block][self._places(found, shift=0)])

    @property
    def reference_logprobs(self) -> Tensor:
        """`logprobs` of the frozen starting model."""
        return self._reference("logprobs")

    def reference_hidden(self, block: int) -> Tensor:
        """`hidden` of the frozen starting model."""
        return self._reference(block)

    def row_sums(self, values: Tensor) -> Tensor:
        """(tokens,) → (rows,)"""
        return torch.stack([part.sum() for part in values.split(self.lengths.tolist())])

    def token_mean(self, values: Tensor) -> Tensor:
        """(tokens,) → this micro-batch's share of the mean over the step's tokens."""
        return values.sum() / sum(len(row.labels) for row in self._step_rows)

    def row_mean(self, values: Tensor) -> Tensor:
        """(rows,) → this micro-batch's share of the mean over the step's rows."""
        return values.sum() / len(self._step_rows)

    def nll(self) -> Tensor:
        """The usual language-modelling loss."""
        return -self.token_mean(self.logprobs)

    def _states(self) -> Tensor:
        found = self._activations("logprobs")
        return found.states[self._places(found, shift=1)]

    def _places(self, found: Activations, shift: int) -> Tensor:
        places = [
            at[row.prompt_length - shift : len(row.ids) - shift]
            for row, at in zip(self._rows, found.places, strict=True)
        ]
        return self._tensor(np.concatenate(places).tolist())

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._model.device)
