"""The work of training with a loss: its forward and backward passes, and its optimizer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from search_spaces.planning.gpu_time.decoder import Decoder
from search_spaces.planning.gpu_time.losses import Side
from search_spaces.planning.gpu_time.optimizers import OptimizerWork, optimizer_work
from search_spaces.planning.gpu_time.work import Work
from search_spaces.planning.gpu_time.workloads import Rows
from search_spaces.planning.parameters import block_index, floats
from search_spaces.planning.weight_files import Shapes
from search_spaces.schema.components import Component
from search_spaces.schema.optimizers.adamw import AdamWSettings
from search_spaces.schema.train import Train


@dataclass(frozen=True)
class Training:
    """One way to train a model. Work is summed over the workers."""

    decoder: Decoder
    sides: Sequence[Side]
    prefix: int
    train: Train
    optimizer: Component
    trained: Shapes
    last_block: int | None = None

    @classmethod
    def finetune(cls, decoder: Decoder, rows: Rows, prefix: int, train: Train, size: int) -> Self:
        """All weights with AdamW in batches of `size`, on the hardware of `train`."""
        train = train.model_copy(update={"batch_size": size, "lora": None, "weights": None})
        return cls(decoder, [Side(rows)], prefix, train, AdamWSettings(), decoder.shapes)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.sides[0].rows.count / self.train.batch_size)

    @cached_property
    def updates(self) -> OptimizerWork:
        width, bf16 = self.decoder.sizes.width, self.decoder.precision == "bf16"
        return optimizer_work(self.optimizer, self.trained, width, bf16)

    def epoch_passes(self) -> Work:
        full, rest = divmod(self.sides[0].rows.count, self.train.batch_size)
        return self.step_passes() * full + (self.step_passes(rest) if rest else Work())

    def epoch(self) -> Work:
        return self.epoch_passes() + self.updates.step * self.steps_per_epoch

    def step_passes(self, rows: float | None = None) -> Work:
        """Forward and backward over `rows` of each side, or a whole batch."""
        rows = rows or self.train.batch_size
        parts = math.ceil(rows / self.train.micro_rows)
        passes = [[side] for side in self.sides if side.apart]
        passes += [joined] if (joined := [side for side in self.sides if not side.apart]) else []
        return sum((self._micro_batch(sides, rows / parts) for sides in passes), Work()) * parts

    def reference_passes(self) -> Work:
        """The starting model's values that the loss reads."""
        sets = [side.rows for side in self.sides if side.has_reference]
        if sets and self.last_block is None:
            return self.decoder.score(sets, self.prefix)
        return self.decoder.read(sets, self.prefix, self._blocks) if sets else Work()

    @property
    def _blocks(self) -> int:
        return self.decoder.sizes.layers if self.last_block is None else self.last_block + 1

    def _micro_batch(self, sides: Sequence[Side], count: float) -> Work:
        """Backward takes a product for a matrix's input, and one for its weights if they train."""
        decoder, places = self.decoder, {name: block_index(name) for name in self.trained}
        sets = [replace(side.rows, count=count) for side in sides]
        packing = decoder.pack(sets, self.prefix)
        positions, block = packing.positions, decoder.block(packing.positions, packing.width)
        matrices = {name: shape for name, shape in self.trained.items() if len(shape) == 2}
        outside = [name for name in matrices if places[name] is None]
        first = 0 if outside else min((n for n in places.values() if n is not None), default=0)
        backward = block * (1 + self.train.gradient_checkpointing)
        backward += decoder.attention(positions * packing.width)
        work = block * self._blocks + backward * (self._blocks - first)
        in_blocks = floats({n: shape for n, shape in matrices.items() if n not in outside})
        # An adapter also adds to the forward pass, and to the gradient of the input.
        work += decoder.multiply(in_blocks, positions) * (3 if self.train.lora else 1)
        trains_head = bool(outside) if decoder.sizes.tied else "lm_head.weight" in outside
        for side in sides:
            head = decoder.multiply(decoder.head_weights, count * side.rows.labels)
            work += head * (side.head_passes and side.head_passes + 1 + trains_head)
        return work
