"""Laying sequences out so that a prefix they share is computed once.

A packed row is a tree of tokens. Each token attends to its ancestors only and has its depth as
its position, so it sees exactly what it would see in its own sequence.
"""

import heapq
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

Ids = tuple[int, ...]
Indices = NDArray[np.int64]

# Branches this much smaller than a row are moved between rows whole.
_BRANCHES_A_ROW = 3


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
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    trie = _Trie([len(sequences[i]) for i in order], _shared_lengths(sequences, order))
    rows = trie.fill_rows(width)
    width = max(map(trie.size, rows))
    ids, depths = np.zeros((2, len(rows), width), dtype=np.int64)
    visible = np.tile(np.eye(width, dtype=bool), (len(rows), 1, 1))
    indices = {}
    for row, members in enumerate(rows):
        size, nodes = 0, np.arange(0)
        for member, shared in zip(members, trie.shared_within(members), strict=True):
            sequence = sequences[order[member]]
            new = slice(size, size := size + len(sequence) - shared)
            nodes = np.concatenate([nodes[:shared], np.arange(new.start, new.stop)])
            ids[row, new], depths[row, new] = sequence[shared:], np.arange(shared, len(sequence))
            visible[row][new, nodes[:shared]] = True
            visible[row][new, new] = np.tri(len(sequence) - shared, dtype=bool)
            indices[order[member]] = row * width + nodes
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
    trie = _Trie([len(sequences[i]) for i in order], _shared_lengths(sequences, order))
    return [[order[member] for member in run] for run in trie.runs(max_tokens)]


def group_by_length(
    lengths: Iterable[int], max_tokens: int, max_rows: int | None = None
) -> list[list[int]]:
    """Group indices into batches of similar length, of at most `max_tokens` padded positions."""
    sizes = list(lengths)
    groups: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda i: -sizes[i]):
        rows = len(groups[-1]) if groups else 0
        if rows in (0, max_rows) or (rows + 1) * sizes[groups[-1][0]] > max_tokens:
            groups.append([])
        groups[-1].append(index)
    return groups


def common_prefix_length(sequences: Sequence[Ids]) -> int:
    return len(os.path.commonprefix(list(sequences)))  # noqa: RUF071


def _shared_lengths(sequences: Sequence[Ids], order: Sequence[int]) -> list[int]:
    """How many tokens each sequence shares with the one before it."""
    return [0, *(common_prefix_length([sequences[a], sequences[b]]) for a, b in pairwise(order))]


@dataclass(frozen=True)
class _Trie:
    """Sorted sequences, by their lengths and what each shares with the one before it.

    A group of them is a rising list of their places.
    """

    lengths: list[int]
    shared: list[int]

    def shared_within(self, group: Sequence[int]) -> list[int]:
        """What each member shares with the member before it."""
        return [0, *(min(self.shared[a + 1 : b + 1]) for a, b in pairwise(group))]

    def size(self, group: Sequence[int]) -> int:
        """The group's tokens, where a shared prefix counts once."""
        return sum(self.lengths[i] for i in group) - sum(self.shared_within(group))

    def runs(self, max_tokens: int) -> list[list[int]]:
        """Neighbours, in groups of about `max_tokens`."""
        added = np.subtract(self.lengths, self.shared)
        total = added.sum()
        count = math.ceil(total / max_tokens)
        # A sequence joins the run that holds its midpoint, and a repeated one follows it there.
        middles = np.maximum.accumulate((np.cumsum(added) - added / 2) * (added > 0))
        runs = np.minimum(middles * count // total, count - 1)
        return [np.flatnonzero(runs == run).tolist() for run in np.unique(runs)]

    def fill_rows(self, width: int) -> list[list[int]]:
        """Groups that take few positions once all are padded to the largest.

        Runs of neighbours share the most, but are uneven where lengths vary. Dealing out whole
        branches evens the rows, and repeats more prefixes. The smaller layout wins.
        """
        runs, longest = self.runs(width), max(self.lengths)
        if len(runs) == 1:
            return runs
        everything = range(len(self.lengths))
        total, branches = self.size(everything), list(self._branches(everything, width))
        # No row is narrower than the longest sequence, so a long one calls for fewer rows.
        count = max(1, min(len(runs), total // longest))
        layouts = [runs, *(self._deal(branches, rows) for rows in (count, count + 1))]
        widths = [max(map(self.size, layout)) for layout in layouts]
        allowed = (i for i, widest in enumerate(widths) if not i or widest <= width + longest)
        return layouts[min(allowed, key=lambda i: len(layouts[i]) * widths[i])]

    def _branches(self, group: range, width: int) -> Iterator[range]:
        """Cut a group where its members share the least, until each part is small."""
        waiting = [group]
        while waiting:
            group = waiting.pop()
            size = self.size(group)
            if size <= max(width // _BRANCHES_A_ROW, *(self.lengths[i] for i in group)):
                yield group
                continue
            least = min(self.shared[i] for i in group[1:])
            cuts = [group.start, *(i for i in group[1:] if self.shared[i] == least), group.stop]
            waiting += [range(*ends) for ends in pairwise(cuts)]

    def _deal(self, branches: Sequence[range], count: int) -> list[list[int]]:
        """Give each branch, the largest first, to the emptiest of `count` rows."""
        common = min(self.shared[1:])
        rows: list[tuple[int, int, list[int]]] = [(0, number, []) for number in range(count)]
        for size, branch in sorted(((self.size(b), b) for b in branches), key=lambda x: -x[0]):
            filled, number, members = rows[0]
            heapq.heapreplace(rows, (filled + size - common, number, [*members, *branch]))
        return sorted(sorted(members) for _, _, members in rows if members)
