"""An estimate of the disk that a run folder needs."""

from search_spaces.loading.cells import Cell, Sweep
from search_spaces.planning.gpu_time.losses import LOSSES
from search_spaces.planning.parameters import (
    FLOAT_BYTES,
    floats,
    shapes_of,
    state_floats,
    trained_shapes,
)
from search_spaces.schema.methods.ngdiff import NgDiffSettings

# The rates beside its winner that a cell tends to keep while it races over seeds.
_RIVALS = 2
_BFLOAT16_BYTES = 2


def disk_bytes(sweep: Sweep, at_once: int, has_gpu: bool = True) -> int | None:
    """Winners on every seed, built reference models, and what running trials and cells hold."""
    finalists, running_trial, searching, built = 0, 0, 0, {}
    for cell in sweep.cells:
        if not (shapes := shapes_of(cell)):
            return None
        settings, search = cell.settings, cell.settings.search
        trained = trained_shapes(cell, shapes)
        weights = floats(trained) * _bytes_of_a_kept_weight(cell, has_gpu)
        snapshots = _count_snapshots(cell) * weights
        kept_rates = min(search.confirm_top, cell.search_trials + search.typical_additions)
        finalists += (weights + snapshots) * kept_rates * len(settings.seeds)
        checkpoint = FLOAT_BYTES * (floats(trained) + state_floats(cell, trained, shapes))
        # A checkpoint goes only when the next is whole.
        running_trial = max(running_trial, 2 * checkpoint + snapshots)
        if cell.search_trials > 1:
            paused = search.max_paused * (search.pruning != "none")
            rivals = _RIVALS * len(settings.seeds) * (search.race and len(settings.seeds) > 1)
            searching = max(searching, paused * checkpoint + rivals * (weights + snapshots))
        missing = [settings.model.original, settings.model.retrain].count(None)
        references = FLOAT_BYTES * floats(shapes) * missing * bool(settings.model.base)
        built[settings.model, settings.benchmark.model_dump_json()] = references
    running = min(at_once, sum(cell.planned_trials for cell in sweep.cells))
    working = running * running_trial + min(at_once, len(sweep.cells)) * searching
    return finalists + sum(built.values()) + working


def _bytes_of_a_kept_weight(cell: Cell, has_gpu: bool) -> int:
    """Under bf16, weights are kept as they are scored, if they are all that a method changes."""
    train, method = cell.settings.train, type(cell.settings.method)
    bf16 = train.uses_bf16(train.wants_gpu(has_gpu))
    is_rounded = bf16 and not train.lora and method in (*LOSSES, NgDiffSettings)
    return _BFLOAT16_BYTES if is_rounded else FLOAT_BYTES


def _count_snapshots(cell: Cell) -> int:
    """Of a trial that runs to its limit of steps, where it has one."""
    method = cell.settings.method
    if isinstance(method, NgDiffSettings) and method.max_steps and method.save_steps:
        return (method.max_steps - 1) // method.save_steps
    return 0
