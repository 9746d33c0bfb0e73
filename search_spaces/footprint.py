"""Estimates of memory and disk, from the shapes in a model's files. None if those are not here."""

import math
import os
import re
from functools import cache
from pathlib import Path

from search_spaces.cells import Cell, Sweep
from search_spaces.optimizers import OptimizerSettings
from search_spaces.weight_files import Shapes, weight_shapes

_FLOAT = 4
# A process with Ray, torch, transformers and DeepSpeed imported.
_RUNTIME_BYTES = 700_000_000
# A row of TOFU with its shared prefix packed away, and its answer.
_POSITIONS, _LABELS = 65, 38
# Floats that autograd keeps for a position, per input and output feature of a block's matrices.
_KEPT = 1.2


def memory_bytes(cell: Cell) -> int | None:
    """The peak of one rank, on rows as long as TOFU's."""
    if not (shapes := _shapes_of(cell)):
        return None
    train, trained = cell.settings.train, _trained(cell, shapes)
    weights = _floats(shapes) / (train.workers if train.zero_stage >= 3 else 1)
    gradients = _floats(trained) / (train.workers if train.zero_stage >= 2 else 1)
    state = _state_floats(cell, trained, shapes) / train.workers
    return _RUNTIME_BYTES + int(_FLOAT * (weights + gradients + state + _activations(cell, shapes)))


def disk_bytes(sweep: Sweep, at_once: int) -> int | None:
    """Finalists on every seed, built reference models, and running trials' checkpoints."""
    finalists, checkpoint, built = 0, 0, {}
    for cell in sweep.cells:
        if not (shapes := _shapes_of(cell)):
            return None
        settings, trained = cell.settings, _trained(cell, shapes)
        finalists += _floats(trained) * settings.search.confirm_top * len(settings.seeds)
        checkpoint = max(checkpoint, _floats(trained) + _state_floats(cell, trained, shapes))
        missing = [settings.model.original, settings.model.retrain].count(None)
        built[settings.model, settings.benchmark.model_dump_json()] = _floats(shapes) * missing
    running = min(at_once, sum(cell.planned_trials for cell in sweep.cells))
    # A checkpoint goes only when the next is whole.
    return _FLOAT * (finalists + sum(built.values()) + 2 * running * checkpoint)


def _activations(cell: Cell, shapes: Shapes) -> float:
    train, reached = cell.settings.train, _reached(cell, shapes)
    rows, (vocabulary, width) = 2 * train.micro_rows, _embedding(shapes)
    matrices = {n: s for n, s in reached.items() if len(s) > 1 and _block(n) is not None}
    kept = _KEPT * sum(sum(shape[-2:]) for shape in matrices.values())
    if train.gradient_checkpointing:
        blocks = len({_block(name) for name in matrices}) or 1
        kept = kept / blocks + blocks * width
    logits = _LABELS * vocabulary if reached is shapes else 0
    return rows * (_POSITIONS * kept + logits)


def _reached(cell: Cell, shapes: Shapes) -> Shapes:
    """The parameters that a forward pass meets: a loss on a block's output stops there."""
    last = cell.settings.method.arguments.get("block")
    if not isinstance(last, int):
        return shapes
    return {name: shape for name, shape in shapes.items() if (_block(name) or 0) <= last}


def _trained(cell: Cell, shapes: Shapes) -> Shapes:
    train, reached = cell.settings.train, _reached(cell, shapes)
    if lora := train.lora:
        return {
            f"{name}.{side}": (lora.rank, length)
            for name, shape in reached.items()
            if len(shape) == 2 and _block(name) is not None
            if not lora.targets or name.removesuffix(".weight").endswith(lora.targets)
            for side, length in enumerate(shape)
        }
    patterns = train.weights or ("",)
    return {n: shape for n, shape in reached.items() if any(re.search(p, n) for p in patterns)}


def _state_floats(cell: Cell, trained: Shapes, shapes: Shapes) -> int:
    optimizer, (_, width) = cell.settings.optimizer, _embedding(shapes)
    if not isinstance(optimizer, OptimizerSettings):
        return 2 * _floats(trained)  # A plug-in is taken to keep as much as AdamW.
    return sum(
        optimizer.state_floats(shape, _block(name) is not None, width)
        for name, shape in trained.items()
    )


def _embedding(shapes: Shapes) -> tuple[int, int]:
    """The vocabulary is the longest axis of any parameter."""
    shape = max(shapes.values(), key=lambda shape: max(shape, default=0))
    return max(shape), min(shape)


def _block(name: str) -> int | None:
    found = re.search(r"\.(\d+)\.", name)
    return int(found[1]) if found else None


def _floats(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def _shapes_of(cell: Cell) -> Shapes:
    return _shapes(cell.settings.model.original or cell.settings.model.base)


@cache
def _shapes(model: str) -> Shapes:
    """From the model's folder or the hub's cache."""
    folder = Path(model)
    if not os.path.isdir(folder):  # noqa: PTH112  (Path's raises on a name that is too long)
        from huggingface_hub.constants import HF_HUB_CACHE

        cached = Path(HF_HUB_CACHE) / f"models--{model.replace('/', '--')}"
        if not os.path.isfile(cached / "refs" / "main"):  # noqa: PTH113
            return {}
        folder = cached / "snapshots" / (cached / "refs" / "main").read_text().strip()
    return weight_shapes(folder)
