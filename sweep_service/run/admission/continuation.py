"""Whether a sweep is the one that a folder holds, perhaps with more cells or seeds."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Cell, Sweep
from search_spaces.schema.documents import dotted_items
from search_spaces.schema.search import Range, Search
from sweep_service.scheduling.retention import drop_losers_weights
from sweep_service.scheduling.robustness.choice import RobustChoice
from sweep_service.scheduling.robustness.scores import StoredAttacks
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.selection import check_metric_names
from trainables.store.folder import RunFolder
from trainables.store.old_formats.shared_references import wrongly_shared_references
from trainables.store.records import CellRecord


class AnotherSweep(BadInput):
    """The run folder holds a sweep that this one does not continue."""

    def __init__(self, folder: RunFolder, difference: str, advice: str = "Choose") -> None:
        self.problem = f"{folder.files.url} holds another sweep: {difference}"
        super().__init__(f"{self.problem}. {advice} another --out")


def match_stored_cells(folder: RunFolder, sweep: Sweep) -> Sweep:
    """Refuse a sweep that does not continue the folder's. Return it with the stored cells' ids.

    A new axis changes every cell's id, so a stored cell is matched by its values on the old axes.
    Among several cells with those values, it continues as the one with the closest settings.
    """
    _refuse_changes(folder, {"name": folder.manifest.name}, {"name": sweep.settings.name})
    sweep = _with_stored_defaults(folder, sweep)
    matched: dict[str, Cell] = {}
    for stored in folder.manifest.cells:
        candidates = [cell for cell in sweep.cells if stored.axes.items() <= cell.axes.items()]
        if not candidates:
            raise AnotherSweep(
                folder,
                f"there cells has {stored.title}, which is missing here",
                "Add --drop-cells to drop it, or choose",
            )
        match = min(candidates, key=lambda cell: _distance(stored, cell))
        match = _with_stored_search(match, stored)
        if narrowing := _narrowing(stored.settings.search, match.settings.search):
            raise AnotherSweep(folder, f"{narrowing}; a search can grow, but not shrink")
        matched[match.id] = continued = match.continuing(stored)
        _refuse_changes(folder, *(_fixed_settings(cell, continued) for cell in (stored, match)))
        old, new = stored.settings.seeds, match.settings.seeds
        if old[0] != new[0] or not set(old) <= set(new):
            raise AnotherSweep(
                folder,
                f"there seeds is {list(old)}, here it is {list(new)}; "
                "seeds can be added, but not removed or put first",
            )
    taken, continued_cells = {cell.id for cell in matched.values()}, list(matched.values())
    taken |= {cell.id for cell in folder.manifest.dropped_cells}
    for cell in (cell for cell in sweep.cells if cell.id not in matched):
        # Ids are made of the axes' values in their order, so a new order may repeat one.
        name = cell.id
        while name in taken:
            name += "_"
        taken.add(name)
        matched[cell.id] = _searching_alike(cell, continued_cells).model_copy(update={"id": name})
    return replace(sweep, cells=tuple(matched[cell.id] for cell in sweep.cells))


def check_same_contents(folder: RunFolder, cells: list[CellRecord]) -> None:
    """Refuse models, rows and plug-ins that are not the ones which the sweep began with."""
    if problems := wrongly_shared_references(cells):
        raise BadInput(f"{folder.files.url}: {problems[0]}")
    trained = trained_cells(folder)
    for cell in cells:
        if stored := folder.cells.get(cell.id):
            _refuse_changes(
                folder, *(_content_hashes(c, cell.id in trained) for c in (stored, cell))
            )
            # A path that was declared after the cell began has no stored hash.
            for key in stored.plugin_data if cell.id in trained else ():
                if stored.plugin_data[key] != cell.plugin_data.get(key):
                    raise AnotherSweep(folder, f"there the files of {key} have other contents")


def trained_cells(folder: RunFolder) -> set[str]:
    """The cells that have a result of their own. One that has only ever crashed has none."""
    histories = folder.remaining_histories().values()
    ran = (run.trial for run in histories if run.steps or run.state == "diverged")
    return {trial.cell for trial in ran if trial.runs_method}


def prepare_new_search(folder: RunFolder, cells: list[CellRecord]) -> list[CellRecord]:
    """Before a cell's search changes, check its metrics, and note which weights are gone.

    Return the cells with their earlier winners, which may have been published.
    """
    stored = folder.cells
    winners = {name: set(cell.earlier_winners) for name, cell in stored.items()}
    changed = [
        stored[cell.id]
        for cell in cells
        if cell.id in stored and cell.settings != stored[cell.id].settings
    ]
    histories = folder.histories() if changed or len(cells) != len(stored) else {}
    for cell in cells:
        original = histories.get(cell.references["original"].scored_by)
        if original and original.state == "completed":
            check_metric_names(cell, original.metrics)
    for cell in changed:
        drop_losers_weights(folder, search := CellSearch(cell, histories.values()))
        choice = RobustChoice(search.ranking, StoredAttacks(folder, histories))
        if search.is_finished and choice.winner:
            winners[cell.id] |= {run.trial.id for run in choice.winner.completed}
    return [
        cell.model_copy(update={"earlier_winners": tuple(sorted(winners.get(cell.id, ())))})
        for cell in cells
    ]


def _with_stored_defaults(folder: RunFolder, sweep: Sweep) -> Sweep:
    """A method keeps the defaults that it began with, in new cells too, so that they compare."""
    keys: dict[str, set[str]] = defaultdict(set)
    for stored in (*folder.manifest.cells, *folder.manifest.dropped_cells):
        keys[stored.settings.method.name].update(stored.former_defaults)
    cells = (cell.with_former_defaults(keys[cell.settings.method.name]) for cell in sweep.cells)
    return replace(sweep, cells=tuple(cells))


def _with_stored_search(cell: Cell, stored: Cell) -> Cell:
    """A cell keeps the kind of search that it began with, unless the sweep names another."""
    search, begun = cell.settings.search, stored.settings.search
    keys = {"sampler", "race", "confirm_top"}
    if "sampler" not in search.model_fields_set or search.sampler == begun.sampler:
        keys.add("extend")
    kept = {key: getattr(begun, key) for key in keys - search.model_fields_set}
    settings = cell.settings.model_copy(update={"search": search.model_copy(update=kept)})
    return cell.model_copy(update={"settings": settings})


def _searching_alike(cell: Cell, continued: list[Cell]) -> Cell:
    """A new cell is tuned as the most similar old one is, or it would have an unfair lead."""
    nearest = min(continued, key=lambda old: _distance(old, cell))
    is_drawn = nearest.settings.search.sampler == "optuna"
    return cell if is_drawn else _with_stored_search(cell, nearest)


def _narrowing(old: Search, new: Search) -> str | None:
    """How the new search leaves out what the old one was to try. Its trials could still win."""
    if (old.sampler == "optuna") != (new.sampler == "optuna"):
        return f"there search.sampler is {old.sampler}, here it is {new.sampler}"
    if (isinstance(new.lr, Range) or new.sampler == "optuna") and new.trials < old.trials:
        return f"there search.trials is {old.trials}, here it is {new.trials}"
    if old.lr is None or new.lr is None:
        is_kept = old.lr == new.lr
    elif isinstance(new.lr, Range):
        rates = (old.lr.low, old.lr.high) if isinstance(old.lr, Range) else old.lr
        is_kept = all(new.lr.low <= lr <= new.lr.high for lr in rates)
    elif isinstance(old.lr, Range):
        is_kept = new.sampler != "optuna"  # The listed rates are added to those that have run.
    else:
        is_kept = set(old.lr) <= set(new.lr)
    there, here = (search.model_dump(mode="json")["lr"] for search in (old, new))
    return None if is_kept else f"there search.lr is {there}, here it is {here}"


def _flat_settings(cell: Cell) -> dict[str, Any]:
    return dict(dotted_items(cell.settings.model_dump(mode="json")))


def _fixed_settings(cell: Cell, rules: Cell) -> dict[str, Any]:
    return {key: value for key, value in _flat_settings(cell).items() if not rules.may_change(key)}


def _distance(stored: Cell, cell: Cell) -> tuple[int, int]:
    one, other = _flat_settings(stored), _flat_settings(cell)
    differing = [key for key in one | other if one.get(key) != other.get(key)]
    return sum(not stored.may_change(key) for key in differing), len(differing)


def _content_hashes(cell: CellRecord, with_code: bool) -> dict[str, Any]:
    return {
        "train.precision (by which `auto` follows the device)": "bf16" if cell.bf16 else "fp32",
        **{f"the hash of {name}'s code": value for name, value in cell.code.items() if with_code},
        **{f"the hash of benchmark.data ({name})": value for name, value in cell.data.items()},
        **{f"the hash of model.{role}": ref.model.digest for role, ref in cell.references.items()},
        "the hash of what decides the scores": cell.references["original"].scored_by,
    }


def _refuse_changes(folder: RunFolder, stored: dict[str, Any], current: dict[str, Any]) -> None:
    for key in stored | current:
        if stored.get(key) != current.get(key):
            raise AnotherSweep(
                folder, f"there {key} is {stored.get(key)}, here it is {current.get(key)}"
            )
