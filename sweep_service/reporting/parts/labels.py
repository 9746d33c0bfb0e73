"""Titles and notes that qualify a score, worded alike in every table and chart."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from search_spaces.schema.components import Component, PlugIn
from search_spaces.schema.metrics import Metric
from search_spaces.schema.sweep import TrialSettings
from sweep_service.reporting.analysis.definitions import benchmark_definition, describe, metric_name
from sweep_service.reporting.analysis.results import CellGroup, describe_lost_seeds
from sweep_service.reporting.parts.tables import Missing, Terms
from trainables.store.records import History

_MAX_NAMES = 4
TIME_NOTE = "Times are wall time of the stored steps, without start-up or work lost to a restart."


def lost_seed_states(lost: Iterable[History]) -> Missing:
    """The entry that stands in place of a mean, such as `diverged`; empty if no seed was lost."""
    return Missing(", ".join(dict.fromkeys(run.state for run in lost)))


def means_note(group: CellGroup) -> str:
    """The note for a table or chart of means: which cells have none, and what was reduced."""
    lost = [f"{r.cell.title} ({describe_lost_seeds(r.lost)})" for r in group.cells if r.lost]
    note = f"No mean, since that of the other seeds would flatter the cell: {'; '.join(lost)}."
    return f"{note if lost else ''} {reduced_note(group.reduced)}".strip()


def book_label(benchmark: Component) -> str:
    """Whether a bare model sees what it learned when it is asked; empty if that is no choice."""
    return {True: "open book", False: "closed book", None: ""}[benchmark.open_book]


def method_labels(settings: TrialSettings) -> list[str]:
    """What a reader must know of a cell's method, and of what its questions come after."""
    method, book = settings.method, book_label(settings.benchmark)
    # With a closed book, a plug-in may still bring a context of its own.
    is_known = book and (settings.benchmark.open_book or not isinstance(method, PlugIn))
    return list(filter(None, [method.label, (method.own_context or book) if is_known else ""]))


def metric_title(group: CellGroup, key: str) -> str:
    """A metric's name as a heading. A star marks reduced scores, and refers to `reduced_note`."""
    return metric_name(key) + ("*" if group.reduced else "")


def metric_terms(group: CellGroup, keys: Iterable[str]) -> Terms:
    """The definitions of some of the benchmark's metrics."""
    cells = {result.cell.criterion: result.cell for result in group.cells}.values()
    found = ((key, benchmark_definition(cell, key)) for key in keys for cell in cells)
    return as_terms(found, metric_name)


def as_terms(
    definitions: Iterable[tuple[str, Metric | None]], title: Callable[[str], str] = str
) -> Terms:
    """A term for each definition. One that covers many metrics stands under its pattern."""
    keys = defaultdict[Metric, dict[str, None]](dict)
    for key, metric in definitions:
        if metric:
            keys[metric][key] = None
    return tuple(
        (
            ", ".join(map(title, names)) if len(names) <= _MAX_NAMES else metric.name,
            describe(metric),
        )
        for metric, names in keys.items()
    )


def reduced_note(reductions: tuple[str, ...]) -> str:
    reasons = "; ".join(reductions)
    return f"* Reduced scores, not comparable with published ones: {reasons}." if reasons else ""
