"""Faults that version 1 of the scoring noticed, and only stored a caution about. No torch."""

from trainables.rescoring.stored_cell import StoredCell
from trainables.store.records import CellRecord

# Benchmark → words of a caution that version 1 stored → the fault that they show.
_SHARED_ROWS = {
    "own": {"so remove them from one": "rows that two sets share counted in both"},
    "translation": {"are in the grammar": "sentences that the grammar translates were tested on"},
}
_OWN_ROWS = {
    "texts are cut at": "long texts were cut",
    "ROUGE sees only a-z": "ROUGE missed words in other scripts",
    **_SHARED_ROWS["own"],
}


def find_change(stored: StoredCell) -> str | None:
    """Rows that were in two sets. Other checks find the other faults, from the rows themselves."""
    known = _SHARED_ROWS.get(stored.cell.settings.benchmark.name, {})
    return next(iter(_faults(stored.cell, known)), None)


def faults_in_own_rows(cell: CellRecord) -> list[str]:
    """What the cautions about a user's own rows show to be wrong with the cell's scores."""
    return _faults(cell, _OWN_ROWS) if cell.settings.benchmark.name == "own" else []


def _faults(cell: CellRecord, known: dict[str, str]) -> list[str]:
    return [fault for words, fault in known.items() if words in " ".join(cell.cautions)]
