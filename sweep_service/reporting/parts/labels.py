"""Titles and notes that qualify a score, worded alike in every table and chart."""

from collections.abc import Iterable

from sweep_service.reporting.analysis.results import CellGroup, describe_lost_seeds
from sweep_service.reporting.parts.tables import Missing
from trainables.store.records import History

TIME_NOTE = "Times are wall time of the stored steps, without start-up or work lost to a restart."


def lost_seed_states(lost: Iterable[History]) -> Missing:
    """The entry that stands in place of a mean, such as `diverged`; empty if no seed was lost."""
    return Missing(", ".join(dict.fromkeys(run.state for run in lost)))


def means_note(group: CellGroup) -> str:
    """The note for a table or chart of means: which cells have none, and what was reduced."""
    lost = [f"{r.cell.title} ({describe_lost_seeds(r.lost)})" for r in group.cells if r.lost]
    note = f"No mean, since that of the other seeds would flatter the cell: {'; '.join(lost)}."
    return f"{note if lost else ''} {reduced_note(group.reduced)}".strip()


def metric_title(group: CellGroup, key: str) -> str:
    """A metric's name as a heading. A star marks reduced scores, and refers to `reduced_note`."""
    return (key.title() if key.isalpha() else key) + ("*" if group.reduced else "")


def reduced_note(reductions: tuple[str, ...]) -> str:
    reasons = "; ".join(reductions)
    return f"* Reduced scores, not comparable with published ones: {reasons}." if reasons else ""
