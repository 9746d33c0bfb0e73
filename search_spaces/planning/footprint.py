"""Estimates of memory and disk, from the shapes in a model's files. None if those are not here."""

import math
import os
import re
from functools import cache
from pathlib import Path

from search_spaces.loading.cells import Cell, Sweep
from search_spaces.planning.weight_files import Shapes, weight_shapes
from search_spaces.schema.optimizers.base import OptimizerSettings

_FLOAT_BYTES = 4
# A process with Ray, torch, transformers and DeepSpeed imported.
_RUNTIME_BYTES = 700_000_000
# A row of TOFU with its shared prefix packed away, and its answer.
_POSITIONS, _LABELS = 65, 38
# Floats that autograd keeps for a position, per input and output feature of a block's matrices.
_ACTIVATIONS_PER_FEATURE = 1.2
# The rates beside its winner that a cell tends to keep while it races over seeds.
_RIVALS = 2


def memory_bytes(cell: Cell) -> int | None:
    """The peak of one rank, on rows as long as TOFU's."""
    if not (shapes := _shapes_of(cell)):
        return None
    train, trained = cell.settings.train, _trained_shapes(cell, shapes)
    weights = _floats(shapes) / (train.workers if train.zero_stage >= 3 else 1)
    gradients = _floats(trained) / (train.workers if train.zero_stage >= 2 else 1)
    state = _state_floats(cell, trained, shapes) / train.workers
    return _RUNTIME_BYTES + int(
        _FLOAT_BYTES * (weights + gradients + state + _activations(cell, shapes))
    )


def disk_bytes(sweep: Sweep, at_once: int) -> int | None:
    """Winners on every seed, built reference models, and what running trials and cells hold."""
    finalists, checkpoint, searching, built = 0, 0, 0, {}
    for cell in sweep.cells:
        if not (shapes := _shapes_of(cell)):
            return None
        settings, trained = cell.settings, _trained_shapes(cell, shapes)
        finalists += _floats(trained) * settings.search.confirm_top * len(settings.seeds)
        state = _floats(trained) + _state_floats(cell, trained, shapes)
        checkpoint, search = max(checkpoint, state), settings.search
        if cell.search_trials > 1:
            paused = search.max_paused * (search.pruning != "none")
            rivals = _RIVALS * len(settings.seeds) * (search.race and len(settings.seeds) > 1)
            searching = max(searching, paused * state + rivals * _floats(trained))
        missing = [settings.model.original, settings.model.retrain].count(None)
        built[settings.model, settings.benchmark.model_dump_json()] = _floats(shapes) * missing
    running = min(at_once, sum(cell.planned_trials for cell in sweep.cells))
    # A checkpoint goes only when the next is whole.
    working = 2 * running * checkpoint + min(at_once, len(sweep.cells)) * searching
    return _FLOAT_BYTES * (finalists + sum(built.values()) + working)


def _activations(cell: Cell, shapes: Shapes) -> float:
    train, reached = cell.settings.train, _shapes_in_forward_pass(cell, shapes)
    rows, (vocabulary, width) = 2 * train.micro_rows, _embedding_shape(shapes)
    matrices = {n: s for n, s in reached.items() if len(s) > 1 and _block_index(n) is not None}
    kept = _ACTIVATIONS_PER_FEATURE * sum(sum(shape[-2:]) for shape in matrices.values())
    if train.gradient_checkpointing:
        blocks = len({_block_index(name) for name in matrices}) or 1
        kept = kept / blocks + blocks * width
    logits = _LABELS * vocabulary if reached is shapes else 0
    return rows * (_POSITIONS * kept + logits)


def _shapes_in_forward_pass(cell: Cell, shapes: Shapes) -> Shapes:
    """The parameters that a forward pass meets: a loss on a block's output stops there."""
    if (last := cell.settings.method.last_block) is None:
        return shapes
    return {name: shape for name, shape in shapes.items() if (_block_index(name) or 0) <= last}


def _trained_shapes(cell: Cell, shapes: Shapes) -> Shapes:
    train, reached = cell.settings.train, _shapes_in_forward_pass(cell, shapes)
    if lora := train.lora:
        return {
            f"{name}.{side}": (lora.rank, length)
            for name, shape in reached.items()
            if len(shape) == 2 and _block_index(name) is not None
            if not lora.targets or name.removesuffix(".weight").endswith(lora.targets)
            for side, length in enumerate(shape)
        }
    patterns = train.weights or ("",)
    return {n: shape for n, shape in reached.items() if any(re.search(p, n) for p in patterns)}


def _state_floats(cell: Cell, trained: Shapes, shapes: Shapes) -> int:
    optimizer, (_, width) = cell.settings.optimizer, _embedding_shape(shapes)
    if not isinstance(optimizer, OptimizerSettings):
        return 2 * _floats(trained)  # A plug-in is taken to keep as much as AdamW.
    return sum(
        optimizer.state_floats(shape, _block_index(name) is not None, width)
        for name, shape in trained.items()
    )


def _embedding_shape(shapes: Shapes) -> tuple[int, int]:
    """The vocabulary is the longest axis of any parameter."""
    shape = max(shapes.values(), key=lambda shape: max(shape, default=0))
    return max(shape), min(shape)


def _block_index(name: str) -> int | None:
    match = re.search(r"\.(\d+)\.", name)
    return int(match[1]) if match else None


def _floats(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def _shapes_of(cell: Cell) -> Shapes:
    return _shapes(cell.settings.model.original or cell.settings.model.base)


@cache
def _shapes(model: str) -> Shapes:
    """From the model's folder or the hub's cache."""
    if os.path.isdir(model):  # noqa: PTH112  (Path's raises on a name that is too long)
        return weight_shapes(Path(model))
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
    except ValueError:  # It is no hub id either.
        return {}
    return weight_shapes(Path(config).parent) if isinstance(config, str) else {}
