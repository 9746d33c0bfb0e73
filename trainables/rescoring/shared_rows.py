"""Rows that version 1 kept in two sets, and only warned of."""

from trainables.rescoring.stored import StoredCell

# Benchmark → words of the caution that version 1 stored, and the fault that they show.
_CAUTIONS = {
    "own": ("so remove them from one", "rows that two sets share counted in both"),
    "translation": ("are in the grammar", "sentences that the grammar translates were tested on"),
}


def changed(stored: StoredCell) -> str | None:
    if not (known := _CAUTIONS.get(stored.cell.settings.benchmark.name)):
        return None
    words, fault = known
    return fault if any(words in note for note in stored.cell.cautions) else None
