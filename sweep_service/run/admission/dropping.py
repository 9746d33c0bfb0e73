"""Taking cells out of a sweep, and bringing them back.

Nothing is deleted. A dropped cell moves to the manifest's `dropped_cells`, and its trials stay,
unread. So dropping is one atomic write, and naming the cell again restores its results.
"""

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Sweep
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord

_FIRST_WITH_AN_INDEX = 3


def choose_cells(folder: RunFolder, sweep: Sweep, drop_cells: bool) -> list[str]:
    """Let `folder` read as holding the stored cells that `sweep` names. Nothing is written.

    Without `drop_cells` it keeps the others too, for which the sweep is then refused. Returns what
    to tell the user.
    """
    manifest = folder.manifest

    def is_named(stored: CellRecord) -> bool:
        return any(stored.axes.items() <= cell.axes.items() for cell in sweep.cells)

    leaving = [cell for cell in manifest.cells if drop_cells and not is_named(cell)]
    returning = list(filter(is_named, manifest.dropped_cells))
    if not (leaving or returning):
        return []
    cells = (*(cell for cell in manifest.cells if cell not in leaving), *returning)
    if not cells:
        raise BadInput(
            f"this would drop every cell of {folder.files.url}; keep each axis under `cells`, "
            "even with one value, or choose another --out"
        )
    if manifest.format_version < _FIRST_WITH_AN_INDEX:
        raise BadInput(f"{folder.files.url} is in an old format; resume it once as it is first")
    dropped = (*(cell for cell in manifest.dropped_cells if cell not in returning), *leaving)
    folder.read_as(manifest.model_copy(update={"cells": cells, "dropped_cells": dropped}))
    return [
        *(f"{cell.title} is dropped; its trials stay in the folder" for cell in leaving),
        *(f"{cell.title} is back, with the results that it had" for cell in returning),
    ]


def adopt_references(folder: RunFolder) -> None:
    """Store the new cell of each reference trial that a dropped cell began, which ranks read."""
    if not folder.manifest.dropped_cells:
        return
    for name, history in folder.remaining_histories().items():
        if history.trial.role and (trial := folder.trial(name)).record() != history.trial:
            trial.create(history.trial)
            trial.restore(history)
