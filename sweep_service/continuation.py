"""Whether a sweep is the one that a folder holds, perhaps with more cells or seeds."""

from dataclasses import replace
from typing import Any

from search_spaces.cells import Cell, Sweep
from search_spaces.documents import leaves, within
from search_spaces.errors import BadInput
from search_spaces.loading import is_data
from search_spaces.train import Hardware
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord

# These may differ when a sweep is run again. Models and data are compared by content instead.
_FREE = (
    *(f"train.{key}" for key in Hardware.model_fields.keys() - {"precision"}),
    *("search.max_concurrent", "benchmark.data", "model.base", "model.original", "model.retrain"),
    *("seeds", "downstream", "diagnostics"),
)


def may_change(key: str) -> bool:
    return any(within(key, free) for free in _FREE) or is_data(key)


def continued(folder: RunFolder, sweep: Sweep) -> Sweep:
    """The sweep, with its old cells under their stored ids, which a new axis would change."""
    _refuse_changes(folder, {"name": folder.manifest.name}, {"name": sweep.outline.name})
    ids: dict[str, str] = {}
    for stored in folder.manifest.cells:
        heirs = [cell for cell in sweep.cells if stored.axes.items() <= cell.axes.items()]
        if not heirs:
            raise _refusal(folder, f"there cells has {stored.title}, which is missing here")
        before = _settings(stored)
        heir = min(heirs, key=lambda cell: _distance(before, _settings(cell)))
        _refuse_changes(folder, *map(_binding, (stored, heir)))
        old, new = stored.settings.seeds, heir.settings.seeds
        if old[0] != new[0] or not set(old) <= set(new):
            raise _refusal(
                folder,
                f"there seeds is {list(old)}, here it is {list(new)}; "
                "seeds can be added, but not removed or put first",
            )
        ids[heir.id] = stored.id
    for cell in sweep.cells:
        # Ids are made of the axes' values in their order, so a new order may repeat one.
        name = cell.id
        while cell.id not in ids and name in ids.values():
            name += "_"
        ids.setdefault(cell.id, name)
    cells = tuple(cell.model_copy(update={"id": ids[cell.id]}) for cell in sweep.cells)
    return replace(sweep, cells=cells)


def check_contents(folder: RunFolder, cells: list[CellRecord]) -> None:
    """Refuse models, rows and plug-ins that are not the ones which the sweep began with."""
    histories = folder.remaining_histories().values()
    # A plug-in that has only ever crashed may be mended.
    trained = {
        e.trial.cell for e in histories if (e.steps or e.state == "diverged") and e.trial.competes
    }
    for cell in cells:
        if stored := folder.cells.get(cell.id):
            _refuse_changes(folder, *(_contents(c, cell.id in trained) for c in (stored, cell)))


def _settings(cell: Cell) -> dict[str, Any]:
    return dict(leaves(cell.settings.model_dump(mode="json")))


def _binding(cell: Cell) -> dict[str, Any]:
    return {key: value for key, value in _settings(cell).items() if not may_change(key)}


def _distance(one: dict[str, Any], other: dict[str, Any]) -> tuple[int, int]:
    differing = [key for key in one | other if one.get(key) != other.get(key)]
    return sum(not may_change(key) for key in differing), len(differing)


def _contents(cell: CellRecord, with_code: bool) -> dict[str, Any]:
    return {
        "train.precision (by which `auto` follows the device)": "bf16" if cell.bf16 else "fp32",
        **{f"the hash of {name}'s code": value for name, value in cell.code.items() if with_code},
        **{f"the hash of benchmark.data ({name})": value for name, value in cell.data.items()},
        **{
            f"the hash of model.{role}": each.model.digest for role, each in cell.references.items()
        },
        "the hash of what decides the scores": cell.references["original"].scored_by,
    }


def _refuse_changes(folder: RunFolder, stored: dict[str, Any], given: dict[str, Any]) -> None:
    for key in stored | given:
        if stored.get(key) != given.get(key):
            raise _refusal(folder, f"there {key} is {stored.get(key)}, here it is {given.get(key)}")


def _refusal(folder: RunFolder, difference: str) -> BadInput:
    return BadInput(f"{folder.files.url} holds another sweep: {difference}. Choose another --out")
