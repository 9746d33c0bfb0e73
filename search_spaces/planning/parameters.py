"""Which of a model's parameters a cell meets, trains and keeps optimizer state for."""

import math
import re
from functools import cache

from search_spaces.loading.cells import Cell
from search_spaces.planning.models import model_shapes
from search_spaces.planning.weight_files import Shapes
from search_spaces.schema.optimizers.base import OptimizerSettings
from search_spaces.schema.train import Lora

FLOAT_BYTES = 4


def model_of(cell: Cell) -> str:
    return cell.settings.model.original or cell.settings.model.base or ""


def shapes_of(cell: Cell) -> Shapes:
    """Empty if the cell's model is unknown."""
    return model_shapes(model_of(cell))


def shapes_in_forward_pass(cell: Cell, shapes: Shapes) -> Shapes:
    """The parameters that a forward pass meets: a loss on a block's output stops there."""
    if (last := cell.settings.method.last_block) is None:
        return shapes
    return {name: shape for name, shape in shapes.items() if (block_index(name) or 0) <= last}


def trained_shapes(cell: Cell, shapes: Shapes) -> Shapes:
    train, reached = cell.settings.train, shapes_in_forward_pass(cell, shapes)
    if train.lora:
        return adapter_shapes(train.lora, reached)
    patterns = train.weights or ("",)
    return {n: shape for n, shape in reached.items() if any(re.search(p, n) for p in patterns)}


def adapter_shapes(lora: Lora, shapes: Shapes) -> Shapes:
    return {
        f"{name}.{side}": (lora.rank, length)
        for name, shape in shapes.items()
        if len(shape) == 2 and block_index(name) is not None
        if not lora.targets or name.removesuffix(".weight").endswith(lora.targets)
        for side, length in enumerate(shape)
    }


def state_floats(cell: Cell, trained: Shapes, shapes: Shapes) -> int:
    optimizer, (_, width) = cell.settings.optimizer, embedding_shape(shapes)
    if not isinstance(optimizer, OptimizerSettings):
        return 2 * floats(trained)  # A plug-in is taken to keep as much as AdamW.
    return sum(
        optimizer.state_floats(shape, block_index(name) is not None, width)
        for name, shape in trained.items()
    )


def embedding_shape(shapes: Shapes) -> tuple[int, int]:
    """The vocabulary is the longest axis of any parameter."""
    shape = max(shapes.values(), key=lambda shape: max(shape, default=0))
    return max(shape), min(shape)


@cache
def block_index(name: str) -> int | None:
    match = re.search(r"\.(\d+)\.", name)
    return int(match[1]) if match else None


def floats(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))
