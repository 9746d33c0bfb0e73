"""Scores under bf16 that were not those of the weights which were stored and exported."""

from trainables.rescoring.stored_cell import StoredCell
from trainables.store.records import CellRecord


def fault_under_bf16(cell: CellRecord) -> str | None:
    """Autocast rounded some weights for scoring, while tasks and exports got them unrounded."""
    return "under bf16, the scored weights were not the stored ones" if cell.bf16 else None


def find_change(stored: StoredCell) -> str | None:
    return fault_under_bf16(stored.cell)
