"""What a loss sees of the forget or retain rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from search_spaces.errors import BadInput
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import Head, label_logprobs, upcast
from trainables.modeling.language_model import Activations, LanguageModel
from trainables.unlearning.divergences import js_divergence, kl_divergence

# What a loss can read of a model: its log-probabilities, its head's input, or the output of the
# decoder block with that number.
Quantity = Literal["logprobs", "states"] | int

_DIVERGENCES = {"kl": kl_divergence, "js": js_divergence}
# Logits in one slice of a divergence, which makes several tensors of that size.
_SLICE = 2**24


@dataclass(frozen=True)
class Logged:
    """Marks one of a loss's named terms as a value to log, which is not added to the loss.

    For example, `{"forget": -forget.nll(), "retain_nll": Logged(retain.nll())}`. Like a term, the
    value is summed over micro-batches and ranks, so it should end in `token_mean` or `row_mean`.
    """

    share: Tensor


class Batch:
    """One micro-batch of forget rows or of retain rows, as a loss sees it.

    A loss is a function of two batches and its settings. It returns a tensor, or named terms that
    are added up and also logged one by one. This is NPO::

        def npo(forget, retain, alpha=1.0, beta=0.1):
            log_ratios = forget.row_sums(forget.logprobs - forget.reference_logprobs)
            return {
                "forget": 2 / beta * forget.row_mean(softplus(beta * log_ratios)),
                "retain": alpha * retain.nll(),
            }

    There is no padding and no mask. The dimension `tokens` holds only the labelled tokens, which
    are the answers, one row after another. Members are computed when they are read, so the loss
    pays only for what it uses, but it must read the same members at every step.

    Reduce with `token_mean` or `row_mean`, never with `.mean()`. They divide by the counts of the
    whole step, so the gradient is the same however the step is split among ranks and
    micro-batches.
    """

    def __init__(
        self,
        model: LanguageModel,
        rows: Sequence[Tokens],
        step_rows: Sequence[Tokens],
        activations: Callable[[Quantity], Activations],
        reference: Callable[[Quantity], Tensor],
        seed: int,
        reference_head: Head | None = None,
    ) -> None:
        self.seed = seed
        """The trial's seed, for a loss that draws something once."""
        self._model, self._rows, self._step_rows = model, rows, step_rows
        self._activations, self._reference = activations, reference
        self._reference_head = reference_head or model.head

    @cached_property
    def labels(self) -> Tensor:
        """(tokens,): the ids of the labelled tokens."""
        return self._tensor([label for row in self._rows for label in row.labels])

    @cached_property
    def lengths(self) -> Tensor:
        """(rows,): the number of labelled tokens in each row."""
        return self._tensor([len(row.labels) for row in self._rows])

    @cached_property
    def logprobs(self) -> Tensor:
        """(tokens,): the log-probability that the model gives each label."""
        return self.logprobs_of(self.labels)

    def logprobs_of(self, ids: Tensor) -> Tensor:
        """(tokens,) → (tokens,): the log-probability of these ids in the labels' places."""
        return label_logprobs(self._model.head, self.states(), ids, self._model.vocabulary)

    @cached_property
    def logits(self) -> Tensor:
        """(tokens, vocabulary): the logits that predict each label. Far larger than `logprobs`."""
        return upcast(self._model.head(self.states()))

    def hidden(self, block: int) -> Tensor:
        """(tokens, features): the output of decoder block `block`, from 0, at the labels."""
        activations = self._activations(block)
        return upcast(activations.blocks[block][self._label_indices(activations, shift=0)])

    @property
    def reference_logprobs(self) -> Tensor:
        """`logprobs` of the starting model, computed once and shared by the sweep's trials."""
        return self._reference("logprobs")

    @property
    def reference_logits(self) -> Tensor:
        """`logits` of the starting model, from a copy of its head and that head's stored inputs."""
        with torch.no_grad():
            return upcast(self._reference_head(self._reference("states")))

    def reference_hidden(self, block: int) -> Tensor:
        """`hidden` of the starting model, computed once and shared by the sweep's trials."""
        return self._reference(block)

    def row_sums(self, values: Tensor) -> Tensor:
        """(tokens,) → (rows,): the sum within each row, such as an answer's log-probability."""
        return torch.stack([part.sum() for part in values.split(self.lengths.tolist())])

    def token_mean(self, values: Tensor, skip: int = 0) -> Tensor:
        """(tokens,) → this micro-batch's share of the mean over the step's tokens.

        The first `skip` tokens of each row are left out.
        """
        if skip:
            values = torch.cat([part[skip:] for part in values.split(self.lengths.tolist())])
        return values.sum() / max(1, sum(len(row.labels[skip:]) for row in self._step_rows))

    def row_mean(self, values: Tensor) -> Tensor:
        """(rows,) → this micro-batch's share of the mean over the step's rows."""
        return values.sum() / len(self._step_rows)

    def nll(self) -> Tensor:
        """The usual language-modelling loss, `-token_mean(logprobs)`."""
        return -self.token_mean(self.logprobs)

    def token_losses(self, kind: str) -> Tensor:
        """(tokens,): the usual retain terms. `kind` is "nll", "kl" or "js".

        The last two are KL(p₀ ‖ p) and the Jensen-Shannon divergence, over the vocabulary, where p₀
        is the starting model's prediction. They hold the logits of only a few tokens at a time.
        """
        if kind == "nll":
            return -self.logprobs
        if kind not in _DIVERGENCES:
            raise BadInput(f"a batch has no loss called {kind!r}; choose nll, kl or js")

        def of_slice(states: Tensor, reference_states: Tensor) -> Tensor:
            with torch.no_grad():
                reference = upcast(self._reference_head(reference_states))
            return _DIVERGENCES[kind](upcast(self._model.head(states)), reference)

        size = max(1, _SLICE // self._model.vocabulary)
        slices = zip(self.states().split(size), self._reference("states").split(size), strict=True)
        return torch.cat([checkpoint(of_slice, *part, use_reentrant=False) for part in slices])

    def loss(self, kind: str) -> Tensor:
        """`token_mean(token_losses(kind))`, such as `retain.loss("kl")`."""
        return self.token_mean(self.token_losses(kind))

    def states(self) -> Tensor:
        """(tokens, features): what the head turns into `logits`."""
        activations = self._activations("logprobs")
        return activations.states[self._label_indices(activations, shift=1)]

    def _label_indices(self, activations: Activations, shift: int) -> Tensor:
        indices = [
            row_indices[row.prompt_length - shift : len(row.ids) - shift]
            for row, row_indices in zip(self._rows, activations.token_indices, strict=True)
        ]
        return self._tensor(np.concatenate(indices).tolist())

    def _tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self._model.device)
