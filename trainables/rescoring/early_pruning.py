"""Rates that version 1 pruned by a forecast from the first of several episodes."""

from trainables.rescoring.stored_cell import StoredCell


def find_change(stored: StoredCell) -> str | None:
    if stored.cell.settings.search.pruning != "forecast" or len(stored.benchmark.episodes()) < 2:
        return None
    pruned = any(history.state == "pruned" for history in stored.histories)
    return "rates were pruned on their first episodes' scores" if pruned else None
