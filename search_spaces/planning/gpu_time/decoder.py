"""The work of a dense decoder's passes: scoring, reading a long text, and decoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from search_spaces.planning.families import Architecture, Config, architecture_in, shapes_in
from search_spaces.planning.gpu_time.work import NotCounted, Precision, Work, products
from search_spaces.planning.gpu_time.workloads import Rows
from search_spaces.planning.models import model_config
from search_spaces.planning.parameters import block_index, floats
from search_spaces.planning.weight_files import Shapes
from search_spaces.schema.batch_limits import (
    DECODED_ROWS,
    GPU_PASS,
    MASKED_CHUNK,
    gpu_cache_bytes,
)

_CACHE_ALIGNMENT = 16


@dataclass(frozen=True)
class Packing:
    """Prefix trees, padded to one width. Attention is computed between all of a tree's tokens."""

    trees: float
    width: float

    @property
    def positions(self) -> float:
        return self.trees * self.width


@dataclass(frozen=True)
class Decoder:
    """A model at one precision. A product with a matrix takes two FLOPs a weight and position."""

    config: Config
    sizes: Architecture
    shapes: Shapes
    precision: Precision

    @classmethod
    def of(cls, model: str, precision: Precision) -> Self:
        config = model_config(model)
        sizes, shapes = architecture_in(config), shapes_in(config)
        if not (sizes and shapes):
            why = "is not of a known family" if config else "has no config.json on this machine"
            raise NotCounted(f"{model} {why}")
        return cls(config, sizes, shapes, precision)

    @cached_property
    def block_weights(self) -> float:
        """The weights in one block's matrices."""
        return floats({n: s for n, s in self.shapes.items() if len(s) == 2 and block_index(n) == 0})

    @property
    def head_weights(self) -> int:
        return self.sizes.vocabulary * self.sizes.width

    @property
    def float_bytes(self) -> int:
        return 2 if self.precision == "bf16" else 4

    @property
    def cache_bytes(self) -> int:
        """The keys and values of one position."""
        return 2 * self.sizes.layers * self.sizes.kv_heads * self.sizes.head_size * self.float_bytes

    @property
    def cache_positions(self) -> int:
        """The most in a batch of decoding, beside a trial's training state."""
        return gpu_cache_bytes(self.sizes.width) // self.cache_bytes

    @property
    def causal_positions(self) -> int:
        """How much of a long text is read without a mask."""
        return 2 * GPU_PASS if self.precision == "bf16" else MASKED_CHUNK

    def pack(self, sets: Sequence[Rows], prefix: int) -> Packing:
        """One pass over these rows, each tree of which repeats the `prefix`."""
        total = sum(rows.positions for rows in sets)
        sequences = sum(rows.count * rows.answers for rows in sets)
        fewest = math.ceil((prefix + total) / min(max(2 * self.sizes.width, 192), 768))
        # Where a row has several answers, a tree that parts them repeats its prompt, and trees
        # come out uneven by about one answer more.
        parted = (r.prompt + r.labels / r.answers for r in sets if r.answers > 1 and fewest > 1)
        repeated = prefix + max(parted, default=0)
        layouts = (
            Packing(trees, repeated + math.ceil(sequences / trees) * total / sequences)
            for trees in ((1,) if fewest == 1 else (fewest, fewest + 1))
        )
        return min(layouts, key=lambda layout: layout.positions)

    def multiply(self, weights: float, positions: float) -> Work:
        return products(2 * weights * positions, self.precision, weights * self.float_bytes)

    def attention(self, pairs: float, bytes_read: float = 0) -> Work:
        """One block's attention, over so many pairs of a query and a key."""
        flops = 4 * pairs * self.sizes.heads * self.sizes.head_size
        return products(flops, self.precision, bytes_read)

    def block(self, positions: float, attended: float) -> Work:
        """One block's forward pass, where each position attends to so many."""
        return self.multiply(self.block_weights, positions) + self.attention(positions * attended)

    def read(self, sets: Sequence[Rows], prefix: int, blocks: int | None = None) -> Work:
        """Packed forward passes through the first `blocks`, or all of them, without the head."""
        passes = math.ceil(sum(rows.positions for rows in sets) / GPU_PASS)
        packing = self.pack([rows.take(rows.count / passes) for rows in sets], prefix)
        return self.block(packing.positions, packing.width) * (blocks or self.sizes.layers) * passes

    def score(self, sets: Sequence[Rows], prefix: int) -> Work:
        labels = sum(rows.count * rows.labels for rows in sets)
        return self.read(sets, prefix) + self.multiply(self.head_weights, labels)

    def read_text(self, length: int) -> Work:
        """One long text. Attention skips the later half of its keys only where it has no mask."""
        first = min(length, self.causal_positions)
        work = self.block(first, first / 2 if length > MASKED_CHUNK else first)  # Or it is packed.
        for start in range(first, length, MASKED_CHUNK):
            end = min(length, start + MASKED_CHUNK)
            work += self.block(end - start, end)
        return work * self.sizes.layers

    def decode(self, count: float, longest_prompt: int, new_tokens: int, cache: int) -> Work:
        """Every new token of prompts that have been read, in batches of `cache` positions.

        Each step reads all the weights, and the whole static cache.
        """
        size = max(1, min(DECODED_ROWS, cache // (longest_prompt + new_tokens)))
        width = _CACHE_ALIGNMENT * math.ceil((longest_prompt + new_tokens - 1) / _CACHE_ALIGNMENT)

        def batch(rows: float) -> Work:
            layers, cached = self.sizes.layers, rows * width
            attention = self.attention(cached, cached * self.cache_bytes / layers)
            step = (self.multiply(self.block_weights, rows) + attention) * layers
            return step * (new_tokens - 1) + self.multiply(self.head_weights, rows) * new_tokens

        full, rest = divmod(count, size)
        return batch(size) * full + batch(rest) * bool(rest)
