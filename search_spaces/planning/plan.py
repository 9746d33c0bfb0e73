"""What a sweep would run and need, found without the network, torch or the data."""

from typing import Any

from search_spaces.loading.cells import Sweep
from search_spaces.planning.disk import disk_bytes
from search_spaces.planning.memory import memory_bytes


def plan_sweep(sweep: Sweep, at_once: int = 1) -> dict[str, Any]:
    """Estimates are null where the model's weights are not on this machine."""
    memory, disk = list(map(memory_bytes, sweep.cells)), disk_bytes(sweep, at_once)
    return {
        "name": sweep.settings.name,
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
