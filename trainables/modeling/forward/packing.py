"""Laying sequences out so that a prefix they share is computed once.

A packed row is a tree of tokens. Each token attends to its ancestors only and has its depth as
its position, so it sees exactly what it would see in its own sequence.
"""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

Ids = tuple[int, ...]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class BatchLayout:
    """Sequences of tokens, arranged as the input of one forward pass."""

    inputs: dict[str, torch.Tensor]
    """The model's keyword arguments, for `rows` × `width` positions."""
    token_indices: list[Indices]
    """For each sequence, where its tokens are among those positions, flattened."""


def pad_right(sequences: Sequence[Ids]) -> BatchLayout:
    """Put one sequence in each row. The mask comes from lengths, since 0 may be a real token."""
    width = max(map(len, sequences))
    ids = torch.tensor([ids + (0,) * (width - len(ids)) for ids in sequences])
    mask = torch.arange(width) < torch.tensor([len(ids) for ids in sequences])[:, None]
    indices = [row * width + np.arange(len(ids)) for row, ids in enumerate(sequences)]
    return BatchLayout({"input_ids": ids, "attention_mask": mask.long()}, indices)


def pad_left(prompts: Sequence[Ids], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens and mask, with every row's last token in the last column."""
    width = max(map(len, prompts))
    ids = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def pack_trees(sequences: Sequence[Ids], width: int, dtype: torch.dtype) -> BatchLayout:
    """Pack sequences into prefix trees, one a row, of about `width` tokens or fewer.

    `(1, 2, 3)` and `(1, 2, 4)` become the row `1 2 3 4`, with the positions `0 1 2 2`, and a mask
    that hides 3 from 4. The mask is additive, in `dtype`: (rows, 1, width, width).
    """
    groups = group_by_prefix(sequences, width)
    nodes_of: dict[int, Indices] = {}
    sizes = []
    for group in groups:
        size, previous = 0, group[0]
        for member, shared in zip(group, _shared_lengths(sequences, group), strict=True):
            new = np.arange(size, size + len(sequences[member]) - shared)
            nodes_of[member] = np.concatenate([nodes_of[previous][:shared], new]) if shared else new
            size, previous = size + len(new), member
        sizes.append(size)

    width = max(sizes)
    ids, depths = np.zeros((2, len(groups), width), dtype=np.int64)
    visible = np.tile(np.eye(width, dtype=bool), (len(groups), 1, 1))
    indices = {}
    for row, group in enumerate(groups):
        for member in group:
            nodes = nodes_of[member]
            ids[row, nodes], depths[row, nodes] = sequences[member], np.arange(len(nodes))
            visible[row][np.ix_(nodes, nodes)] = np.tri(len(nodes), dtype=bool)
            indices[member] = row * width + nodes
    mask = torch.zeros(visible.shape, dtype=dtype)
    mask.masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)
    inputs = {
        "input_ids": torch.from_numpy(ids),
        "position_ids": torch.from_numpy(depths),
        "attention_mask": mask[:, None],
    }
    return BatchLayout(inputs, [indices[member] for member in range(len(sequences))])


def group_by_prefix(sequences: Sequence[Ids], max_tokens: int) -> list[list[int]]:
    """Group indices so that sequences with a common prefix stay together.

    The sequences are sorted, and cut into runs of about `max_tokens` tokens each, where a shared
    prefix counts once.
    """
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    lengths = np.array([len(sequences[index]) for index in order])
    added = lengths - _shared_lengths(sequences, order)
    total = added.sum()
    count = math.ceil(total / max_tokens)
    # A sequence joins the run that holds its midpoint.
    runs = np.minimum((np.cumsum(added) - added / 2) * count // total, count - 1)
    return [np.array(order)[runs == run].tolist() for run in np.unique(runs)]


def group_by_length(lengths: Iterable[int], max_tokens: int) -> list[list[int]]:
    """Group indices into batches of similar length, of at most `max_tokens` padded positions."""
    sizes = list(lengths)
    groups: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda i: -sizes[i]):
        if not groups or (len(groups[-1]) + 1) * sizes[groups[-1][0]] > max_tokens:
            groups.append([])
        groups[-1].append(index)
    return groups


def common_prefix_length(sequences: Sequence[Ids]) -> int:
    return len(os.path.commonprefix(list(sequences)))  # noqa: RUF071


def _shared_lengths(sequences: Sequence[Ids], order: Sequence[int]) -> list[int]:
    """How many tokens each sequence shares with the one before it."""
    return [0, *(common_prefix_length([sequences[a], sequences[b]]) for a, b in pairwise(order))]
