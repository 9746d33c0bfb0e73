"""Finding cells that share the scores of Original or Retrain, and should not.

Formats 1 to 3 left a plug-in benchmark's `data` and `fluency` out of its scoring key, even where
they were no path. Cells that differ only in those got the reference scores of whichever ran first.
"""

from collections.abc import Iterable

from trainables.store.records import CellRecord


def wrongly_shared_references(cells: Iterable[CellRecord]) -> list[str]:
    """A sentence for each argument in which such cells differ. It quotes no value."""
    first_cells: dict[str, CellRecord] = {}
    names = set()
    for cell in cells:
        for reference in cell.references.values():
            first = first_cells.setdefault(reference.scored_by, cell)
            paths = {*first.movable_arguments, *cell.movable_arguments}
            one, other = first.settings.benchmark.arguments, cell.settings.benchmark.arguments
            unkeyed = {*first.unkeyed_arguments, *cell.unkeyed_arguments} - paths
            names |= {name for name in unkeyed if one.get(name) != other.get(name)}
    return [
        f"Cells that differ in benchmark.{name} share one scoring of Original or Retrain, since an "
        "earlier release left that argument out of its keys. Those scores, and all measured "
        "against them, may be wrong; run the sweep again with another --out."
        for name in sorted(names)
    ]
