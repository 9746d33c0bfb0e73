"""Narrowing a sweep to the one trial that is tried."""

import math
from collections.abc import Sequence
from dataclasses import replace

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.loading.cells import Cell, Sweep
from search_spaces.schema.components import PlugIn
from search_spaces.schema.learning_rates import log_spaced
from search_spaces.schema.search import Range, Search
from search_spaces.schema.tasks.registry import Diagnostics, Downstream

_CHOOSING = {"maximize", "minimize", "keep"}


def one_trial(sweep: Sweep, cell_text: str | None, lr: float | None) -> Sweep:
    """The sweep of one cell, one rate and the first seed, on one worker and with no tasks.

    Nothing changes that decides the trial's result, or the keys of Original and Retrain.
    """
    cell = choose_cell(sweep.cells, cell_text)
    settings, train = cell.settings, cell.settings.train
    rate = _choose_rate(cell, lr)
    choosing = settings.search.model_dump(include=_CHOOSING)
    search = Search(lr=(rate,) if rate else None, pruning="none", **choosing)
    alone = {"workers": 1, "max_minutes": None, "checkpoint_minutes": 1e9, "score_every": None}
    if train.workers > 1:  # No more rows at once than one of its workers takes.
        alone["micro_batch_size"] = train.micro_rows
    changes = {
        "search": search,
        "seeds": settings.seeds[:1],
        "train": train.model_copy(update=alone),
    }
    changes |= {"downstream": Downstream(), "diagnostics": Diagnostics()}
    narrowed = cell.model_copy(update={"settings": settings.model_copy(update=changes)})
    return replace(sweep, cells=(narrowed,))


def choose_cell(cells: Sequence[Cell], text: str | None) -> Cell:
    """By its id or title, by one of its labels, or by a part of those that no other cell has.

    Without `text`, it is the first cell that has a loss, method or optimizer of the user's own.
    """
    if text is None:
        own = (c for c in cells for part in ("method", "optimizer") if _is_plugin(c, part))
        return next(own, cells[0])
    wanted = text.casefold()
    names = {c.id: [c.id.casefold(), c.title.casefold()] for c in cells}
    labels = {c.id: [c.settings.method.name, *map(str, c.axes.values())] for c in cells}
    matches = (
        [c for c in cells if wanted in names[c.id]]
        or [c for c in cells if wanted in map(str.casefold, labels[c.id])]
        or [c for c in cells if any(wanted in name for name in names[c.id])]
    )
    if not matches:
        raise BadInput(f"--cell: {did_you_mean('cell', text, names)}")
    if len(matches) > 1:
        ids = ", ".join(cell.id for cell in matches)
        raise BadInput(f"--cell: '{text}' fits {len(matches)} cells; give one of {ids}")
    return matches[0]


def _is_plugin(cell: Cell, part: str) -> bool:
    return isinstance(getattr(cell.settings, part), PlugIn)


def _choose_rate(cell: Cell, lr: float | None) -> float | None:
    """Without `lr`, the middle of the cell's range or list."""
    search = cell.settings.search
    if lr is None:
        if isinstance(search.lr, Range):
            return log_spaced(search.lr.low, search.lr.high, 1)[0]
        return search.grid()[(len(search.grid()) - 1) // 2]
    if not 0 < lr < math.inf:
        raise BadInput(f"--lr is {lr}; give a number above 0, such as 1e-4")
    if search.lr is None:
        raise BadInput(f"--lr: {cell.title} has no learning rate, as its search.lr is null")
    return lr
