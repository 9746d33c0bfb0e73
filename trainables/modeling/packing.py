"""Laying sequences out so that a prefix they share is computed once.

A packed row is a tree of tokens. Each token attends to its ancestors only and has its depth as
its position, so it sees exactly what it would see in its own sequence.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    inputs: dict[str, torch.Tensor]
    """The model's keyword arguments, for `rows` × `width` positions."""
    places: list[NDArray[np.int64]]
    """For each sequence, where its tokens are among those positions, flattened."""


def padded(sequences: Sequence[Ids]) -> Layout:
    """One sequence a row. The mask comes from lengths, since padding may be a real token's id."""
    width = max(map(len, sequences))
    ids = torch.tensor([ids + (0,) * (width - len(ids)) for ids in sequences])
    mask = torch.arange(width) < torch.tensor([len(ids) for ids in sequences])[:, None]
    places = [row * width + np.arange(len(ids)) for row, ids in enumerate(sequences)]
    return Layout({"input_ids": ids, "attention_mask": mask.long()}, places)


def left_padded(prompts: Sequence[Ids], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens and mask, with every row's last token in the last column."""
    width = max(map(len, prompts))
    ids = [[0] * (width - len(prompt)) + list(prompt) for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def packed(sequences: Sequence[Ids], width: int, dtype: torch.dtype) -> Layout:
    """Trees of about equal size, each of about `width` tokens or fewer."""
    groups = prefix_groups(sequences, width)
    local: dict[int, NDArray[np.int64]] = {}
    sizes = []
    for group in groups:
        size, previous = 0, group[0]
        for member, shared in zip(group, _shared_lengths(sequences, group), strict=True):
            new = np.arange(size, size + len(sequences[member]) - shared)
            local[member] = np.concatenate([local[previous][:shared], new]) if shared else new
            size, previous = size + len(new), member
        sizes.append(size)

    width = max(sizes)
    ids, depths = np.zeros((2, len(groups), width), dtype=np.int64)
    visible = np.tile(np.eye(width, dtype=bool), (len(groups), 1, 1))
    places = {}
    for row, group in enumerate(groups):
        for member in group:
            nodes = local[member]
            ids[row, nodes], depths[row, nodes] = sequences[member], np.arange(len(nodes))
            visible[row][np.ix_(nodes, nodes)] = np.tri(len(nodes), dtype=bool)
            places[member] = row * width + nodes
    mask = torch.zeros(visible.shape, dtype=dtype)
    mask.masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)
    inputs = {
        "input_ids": torch.from_numpy(ids),
        "position_ids": torch.from_numpy(depths),
        "attention_mask": mask[:, None],
    }
    return Layout(inputs, [places[member] for member in range(len(sequences))])


def prefix_groups(sequences: Sequence[Ids], tokens: int) -> list[list[int]]:
    """Split into runs of dictionary neighbours, with about `tokens` distinct tokens in each."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    lengths = np.array([len(sequences[member]) for member in order])
    added = lengths - _shared_lengths(sequences, order)
    total = added.sum()
    count = math.ceil(total / tokens)
    # A sequence joins the run that holds its midpoint.
    runs = np.minimum((np.cumsum(added) - added / 2) * count // total, count - 1)
    return [np.array(order)[runs == run].tolist() for run in np.unique(runs)]


def length_groups(sequences: Sequence[Ids], tokens: int) -> list[list[int]]:
    """Split into batches of like length, with at most `tokens` padded positions in each."""
    groups: list[list[int]] = []
    for member in sorted(range(len(sequences)), key=lambda i: -len(sequences[i])):
        if not groups or (len(groups[-1]) + 1) * len(sequences[groups[-1][0]]) > tokens:
            groups.append([])
        groups[-1].append(member)
    return groups


def shared_length(sequences: Sequence[Ids]) -> int:
    return len(os.path.commonprefix(list(sequences)))  # noqa: RUF071


def _shared_lengths(sequences: Sequence[Ids], order: Sequence[int]) -> list[int]:
    """How many tokens each sequence shares with the one before it."""
    return [0, *(shared_length([sequences[a], sequences[b]]) for a, b in pairwise(order))]
