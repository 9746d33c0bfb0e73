"""An estimate of the memory that one rank needs: the most over loading, training and scoring."""

import re
from dataclasses import dataclass
from functools import cached_property

from search_spaces.loading.cells import Cell
from search_spaces.planning.models import model_architecture, model_config
from search_spaces.planning.parameters import (
    FLOAT_BYTES,
    adapter_shapes,
    block_index,
    embedding_shape,
    floats,
    model_of,
    shapes_in_forward_pass,
    shapes_of,
    state_floats,
    trained_shapes,
)
from search_spaces.planning.weight_files import Shapes
from search_spaces.schema.batch_limits import (
    CPU_PASS,
    GPU_PASS,
    gpu_cache_bytes,
)
from search_spaces.schema.optimizers.base import OptimizerSettings
from search_spaces.schema.workload import MethodMemory

# A process with Ray, torch, transformers and DeepSpeed imported; on a GPU, about CUDA's context.
_RUNTIME_BYTES = 700_000_000
# Bytes that autograd keeps for a position, per input and output feature of a block's matrices.
_KEPT, _KEPT_UNDER_BF16 = 4.8, 3.2
# The share of those that is kept where the matrices are frozen, or alive in a pass of scoring.
_FROZEN_SHARE, _SCORING_SHARE = 0.6, 0.8
# Bytes that a memory level keeps for a position, per feature of the hidden state.
_KEPT_BY_A_LEVEL = 6
# As in trainables/modeling/forward/head.py.
_LOGITS_IN_A_SLICE = 2**26


def memory_bytes(cell: Cell, gpus_exist: bool = True) -> int | None:
    """The peak of one rank, on its GPU if it has one. None if the model is unknown."""
    if not (shapes := shapes_of(cell)):
        return None
    settings, train = cell.settings, cell.settings.train
    on_gpu = train.wants_gpu(gpus_exist)
    steps = settings.method.memory_use(settings.benchmark.row_sizes, train)
    ranks = (_Rank(cell, shapes, step, on_gpu) for step in steps)
    return _RUNTIME_BYTES + int(max(max(r.loading(), r.training(), r.scoring()) for r in ranks))


@dataclass
class _Rank:
    """Every method returns bytes."""

    cell: Cell
    shapes: Shapes
    method: MethodMemory
    on_gpu: bool

    def __post_init__(self) -> None:
        self.train, self.rows = self.cell.settings.train, self.cell.settings.benchmark.row_sizes
        self.bf16 = self.train.uses_bf16(self.on_gpu)
        self.vocabulary, self.width = embedding_shape(self.shapes)

    def loading(self) -> float:
        """The whole model, before ZeRO divides it, and autocast's copy of what will train."""
        return FLOAT_BYTES * floats(self.shapes) + 2 * self.bf16 * floats(self.trained)

    def training(self) -> float:
        shares = self.train.workers if self.train.zero_stage >= 2 else 1
        gradients = (
            FLOAT_BYTES * floats(self.trained) * max(1 / shares, self.method.whole_gradients)
        )
        sampling = self._decoding(self.method.sampled, self.bf16)
        return self._resting() + max(gradients + self._activations(), sampling)

    def scoring(self) -> float:
        rows, bf16 = self.rows, self.bf16 and not self.train.lora
        rounded = 2 * floats(self.shapes) if bf16 and not self.method.frozen else 0
        decoding = self._decoding(rows.questions * (rows.question + rows.new_tokens), bf16)
        settings = self.cell.settings
        opens_book = settings.benchmark.open_book and not settings.method.own_context
        if self.method.reads_document or opens_book:
            window = model_config(model_of(self.cell)).get("max_position_embeddings", 0)
            # A question goes on from a copy of the document's cache.
            decoding = 2 * min(rows.document or window, window) * self._cached_position(bf16)
        return self._resting() + rounded + self._scoring_pass(bf16) + decoding

    @cached_property
    def trained(self) -> Shapes:
        if not (method := self.method).frozen:
            chosen = trained_shapes(self.cell, self.shapes).items()
            return {name: shape for name, shape in chosen if re.search(method.trains, name)}
        levels = {
            f"levels.{block}.{matrix}": (method.level_rank, self.width)
            for block in range(self._blocks)
            for matrix in range(2 * method.levels)
        }
        return levels | (adapter_shapes(method.adapter, self.shapes) if method.adapter else {})

    def _resting(self) -> float:
        """The weights and the optimizer's state, with what ZeRO keeps between steps."""
        train, optimizer = self.train, self.cell.settings.optimizer
        added = floats(self.trained) if train.lora or self.method.frozen else 0
        added += self.method.copies * floats(self.trained)
        weights = (floats(self.shapes) + added) / (train.workers if train.zero_stage == 3 else 1)
        weights += self.method.copies_head * self.vocabulary * self.width
        if train.offload and self.on_gpu:
            return FLOAT_BYTES * weights
        is_entrywise = isinstance(optimizer, OptimizerSettings) and optimizer.is_entrywise
        # DeepSpeed's master weights, those of the tensors' owners, and stage 3's gradient buffer.
        copies = 1 + (not is_entrywise) + (train.zero_stage == 3) if train.zero_stage else 0
        shared = state_floats(self.cell, self.trained, self.shapes) + copies * floats(self.trained)
        return FLOAT_BYTES * (weights + shared / train.workers)

    def _activations(self) -> float:
        method, reached = self.method, shapes_in_forward_pass(self.cell, self.shapes)
        first = min((block_index(name) or 0 for name in self.trained), default=0)
        blocks = 1 + max(block_index(name) or 0 for name in reached) - first
        block = self._block_position(self.bf16)
        if lora := method.adapter if method.frozen else self.train.lora:
            adapted = sum(length for _, length in adapter_shapes(lora, self.shapes).values())
            block *= _FROZEN_SHARE + (1 - _FROZEN_SHARE) * adapted / self._features
        elif method.frozen:
            block *= _FROZEN_SHARE
        kept = blocks * block
        if self.train.gradient_checkpointing:
            kept = 1.5 * block + blocks * FLOAT_BYTES * self.width
        kept += blocks * method.levels * _KEPT_BY_A_LEVEL * self.width
        if reached is not self.shapes or not method.positions:
            return method.positions * kept
        logits = method.positions * self.rows.answer / self.rows.tokens * self.vocabulary
        if not (self.on_gpu or self.bf16):
            return method.positions * kept + FLOAT_BYTES * logits
        # The output layer's cast; and if it trains, its gradient in both types.
        trains_all = floats(self.trained) == floats(self.shapes)
        head = self.vocabulary * self.width * (8 if trains_all else 2)
        return method.positions * kept + 14 * min(logits, _LOGITS_IN_A_SLICE) + head

    def _scoring_pass(self, bf16: bool) -> float:
        positions = GPU_PASS if self.on_gpu else CPU_PASS
        return positions * _SCORING_SHARE * self._block_position(bf16)

    def _decoding(self, positions: int, bf16: bool) -> float:
        position = self._cached_position(bf16)
        on_gpu = gpu_cache_bytes(self.width)
        return min(positions * position, on_gpu if self.on_gpu else 4 * CPU_PASS * position)

    def _block_position(self, bf16: bool) -> float:
        return (_KEPT_UNDER_BF16 if bf16 else _KEPT) * self._features / self._blocks

    def _cached_position(self, bf16: bool) -> int:
        model = model_architecture(model_of(self.cell))
        features = 2 * model.layers * model.kv_heads * model.head_size if model else 0
        return features * (2 if bf16 else FLOAT_BYTES)

    @cached_property
    def _features(self) -> int:
        in_blocks = (shape for name, shape in self.shapes.items() if block_index(name) is not None)
        return sum(sum(shape[-2:]) for shape in in_blocks if len(shape) > 1)

    @cached_property
    def _blocks(self) -> int:
        return 1 + max(block_index(name) or 0 for name in self.shapes)
