"""What a sweep would run and need, found without the network, torch or the data."""

from typing import Any

from search_spaces.loading.cells import Cell, Sweep
from search_spaces.planning.disk import disk_bytes
from search_spaces.planning.gpu_time.sweep import gpu_time
from search_spaces.planning.memory import memory_bytes

# Where each estimate comes from. Each begins with `counted` or `measured`.
BASIS = {
    "trials": "counted; what a peak search adds was measured on recorded curves",
    "memory_bytes": "counted from the model's shapes; checked against traces, not on a GPU",
    "disk_bytes": "counted from the model's shapes",
    "gpu_hours": "counted for an H100, not measured; what pruning saves was measured on CPU",
}


def plan_sweep(sweep: Sweep, at_once: int = 1) -> dict[str, Any]:
    """An estimate is null where a model's configuration is unknown, or its work is not counted."""
    memory, time = list(map(memory_bytes, sweep.cells)), gpu_time(sweep)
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
                "trials_exact": has_fixed_trials(cell),
                "memory_bytes": size,
                "gpu_hours": time.cells[cell.id],
            }
            | _choice_entry(cell)
            for cell, size in zip(sweep.cells, memory, strict=True)
        ],
        "trials": sum(cell.planned_trials for cell in sweep.cells),
        "trials_exact": all(map(has_fixed_trials, sweep.cells)),
        "memory_bytes": None if None in memory else max(filter(None, memory)),
        "disk_bytes": disk_bytes(sweep, at_once),
        "gpu_hours": time.hours,
        "gpu_hours_by_part": time.hours_by_part,
        "not_counted": list(time.not_counted),
        "assumptions": list(time.assumptions),
        "basis": BASIS,
    }


def _choice_entry(cell: Cell) -> dict[str, Any]:
    if not (name := cell.settings.search.after_attack):
        return {}
    runs = sum(map(cell.planned_task_runs, cell.settings.tasks))
    return {"after_attack": {"by": name, "finalists": cell.planned_contenders, "task_runs": runs}}


def has_fixed_trials(cell: Cell) -> bool:
    """Whether no score can add a trial: a further rate, a rival's seeds, or a winner's epoch."""
    search, has_repeats = cell.settings.search, len(cell.settings.seeds) > 1
    races = search.race and has_repeats and cell.search_trials > 1
    return not (search.finds_peak or search.extensions or races or search.epoch == "best")
