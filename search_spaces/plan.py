"""What a sweep would run and need, found without the network, torch or the data."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from search_spaces.cells import Cell, Sweep
from search_spaces.optimizers import OptimizerSettings
from search_spaces.weight_files import Shapes, weight_shapes

_FLOAT = 4


def plan_of(sweep: Sweep) -> dict[str, Any]:
    """Estimates are null where the model's weights are not on this machine."""
    memory, disk = [_memory(cell) for cell in sweep.cells], _disk(sweep)
    return {
        "name": sweep.outline.name,
        "cells": [
            {
                "cell": cell.axes,
                "title": cell.title,
                "rates": None
                if cell.settings.search.sampler == "optuna"
                else cell.settings.search.grid(),
                "seeds": cell.settings.seeds,
                "trials": cell.planned_trials,
                "memory_bytes": size,
            }
            for cell, size in zip(sweep.cells, memory, strict=True)
        ],
        "trials": sum(cell.planned_trials for cell in sweep.cells),
        "memory_bytes": None if None in memory else max(filter(None, memory)),
        "disk_bytes": disk,
    }


def _memory(cell: Cell) -> int | None:
    """Weights, gradients and a rank's share of the optimizer's state, if all weights train."""
    optimizer, shapes = cell.settings.optimizer, _shapes_of(cell)
    if not (shapes and isinstance(optimizer, OptimizerSettings)):
        return None
    # The vocabulary is the longest axis, and only embeddings and the head have it.
    embedding = max(shapes.values(), key=lambda shape: max(shape, default=0))
    state = sum(
        optimizer.state_floats(shape, max(embedding) not in shape, min(embedding))
        for shape in shapes.values()
    )
    return _FLOAT * (2 * _floats(shapes) + state // cell.settings.train.workers)


def _disk(sweep: Sweep) -> int | None:
    """The finalists' weights on every seed, and the reference models that the sweep builds."""
    total, built = 0, {}
    for cell in sweep.cells:
        if not (shapes := _shapes_of(cell)):
            return None
        settings, size = cell.settings, _FLOAT * _floats(shapes)
        total += size * settings.search.confirm_top * len(settings.seeds)
        missing = [settings.model.original, settings.model.retrain].count(None)
        built[settings.model, settings.benchmark.model_dump_json()] = size * missing
    return total + sum(built.values())


def _floats(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def _shapes_of(cell: Cell) -> Shapes:
    return _shapes(cell.settings.model.original or cell.settings.model.base)


@cache
def _shapes(model: str) -> Shapes:
    """From the model's folder or the hub's cache."""
    folder = Path(model)
    if not folder.is_dir():
        from huggingface_hub.constants import HF_HUB_CACHE

        cached = Path(HF_HUB_CACHE) / f"models--{model.replace('/', '--')}"
        if not (cached / "refs" / "main").is_file():
            return {}
        folder = cached / "snapshots" / (cached / "refs" / "main").read_text().strip()
    return weight_shapes(folder)
