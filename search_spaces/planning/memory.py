"""An estimate of the memory that one rank needs."""

from search_spaces.loading.cells import Cell
from search_spaces.planning.parameters import (
    FLOAT_BYTES,
    block_index,
    embedding_shape,
    floats,
    shapes_in_forward_pass,
    shapes_of,
    state_floats,
    trained_shapes,
)
from search_spaces.planning.weight_files import Shapes

# A process with Ray, torch, transformers and DeepSpeed imported.
_RUNTIME_BYTES = 700_000_000
# A row of TOFU with its shared prefix packed away, and its answer.
_POSITIONS, _LABELS = 65, 38
# Floats that autograd keeps for a position, per input and output feature of a block's matrices.
_ACTIVATIONS_PER_FEATURE = 1.2


def memory_bytes(cell: Cell) -> int | None:
    """The peak of one rank, on rows as long as TOFU's."""
    if not (shapes := shapes_of(cell)):
        return None
    train, trained = cell.settings.train, trained_shapes(cell, shapes)
    weights = floats(shapes) / (train.workers if train.zero_stage >= 3 else 1)
    gradients = floats(trained) / (train.workers if train.zero_stage >= 2 else 1)
    state = state_floats(cell, trained, shapes) / train.workers
    return _RUNTIME_BYTES + int(
        FLOAT_BYTES * (weights + gradients + state + _activations(cell, shapes))
    )


def _activations(cell: Cell, shapes: Shapes) -> float:
    train, reached = cell.settings.train, shapes_in_forward_pass(cell, shapes)
    rows, (vocabulary, width) = 2 * train.micro_rows, embedding_shape(shapes)
    matrices = {n: s for n, s in reached.items() if len(s) > 1 and block_index(n) is not None}
    kept = _ACTIVATIONS_PER_FEATURE * sum(sum(shape[-2:]) for shape in matrices.values())
    if train.gradient_checkpointing:
        blocks = len({block_index(name) for name in matrices}) or 1
        kept = kept / blocks + blocks * width
    logits = _LABELS * vocabulary if reached is shapes else 0
    return rows * (_POSITIONS * kept + logits)
