"""An estimate of the disk that a run folder needs."""

from search_spaces.loading.cells import Sweep
from search_spaces.planning.parameters import (
    FLOAT_BYTES,
    floats,
    shapes_of,
    state_floats,
    trained_shapes,
)

# The rates beside its winner that a cell tends to keep while it races over seeds.
_RIVALS = 2


def disk_bytes(sweep: Sweep, at_once: int) -> int | None:
    """Winners on every seed, built reference models, and what running trials and cells hold."""
    finalists, checkpoint, searching, built = 0, 0, 0, {}
    for cell in sweep.cells:
        if not (shapes := shapes_of(cell)):
            return None
        settings, trained = cell.settings, trained_shapes(cell, shapes)
        finalists += floats(trained) * settings.search.confirm_top * len(settings.seeds)
        state = floats(trained) + state_floats(cell, trained, shapes)
        checkpoint, search = max(checkpoint, state), settings.search
        if cell.search_trials > 1:
            paused = search.max_paused * (search.pruning != "none")
            rivals = _RIVALS * len(settings.seeds) * (search.race and len(settings.seeds) > 1)
            searching = max(searching, paused * state + rivals * floats(trained))
        missing = [settings.model.original, settings.model.retrain].count(None)
        built[settings.model, settings.benchmark.model_dump_json()] = floats(shapes) * missing
    running = min(at_once, sum(cell.planned_trials for cell in sweep.cells))
    # A checkpoint goes only when the next is whole.
    working = 2 * running * checkpoint + min(at_once, len(sweep.cells)) * searching
    return FLOAT_BYTES * (finalists + sum(built.values()) + working)
