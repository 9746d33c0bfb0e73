"""Differentiable hidden states and log-probabilities at the labelled tokens of rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import label_logprobs, upcast
from trainables.modeling.forward.packing import Indices
from trainables.modeling.language_model import LanguageModel


def label_indices(rows: Sequence[Tokens], indices: Sequence[Indices]) -> Indices:
    """The positions that predict the rows' labels, in a pass over all their tokens but the last.

    `indices` is that pass's `token_indices`.
    """
    return np.concatenate([at[-len(row.labels) :] for row, at in zip(rows, indices, strict=True)])


def label_states(model: LanguageModel, rows: Sequence[Tokens]) -> Tensor:
    """(labels of all rows, features): what the head predicts each label from."""
    activations = model.run([row.ids[:-1] for row in rows])
    return activations.states[label_indices(rows, activations.token_indices)]


def logprobs(model: LanguageModel, rows: Sequence[Tokens], temperature: float = 1.0) -> Tensor:
    """log p of every label, row after row: (labels of all rows,)."""
    labels = torch.tensor([label for row in rows for label in row.labels], device=model.device)
    head = model.head if temperature == 1 else lambda at: upcast(model.head(at)) / temperature
    return label_logprobs(head, label_states(model, rows), labels, model.vocabulary)


def nll_share(model: LanguageModel, rows: Sequence[Tokens], part: Sequence[int]) -> Tensor:
    """The part of the rows' mean token loss that comes from the rows with the indices `part`."""
    tokens = sum(len(row.labels) for row in rows)
    return -logprobs(model, [rows[i] for i in part]).sum() / tokens
