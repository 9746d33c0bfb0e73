"""What the report holds, in order, before it is put into any format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sweep_service.reporting import searches, views, winners
from sweep_service.reporting.charts import Chart
from sweep_service.reporting.compute import compute_parts, cost_chart
from sweep_service.reporting.differences import Contest, chosen_on_validation
from sweep_service.reporting.outdated import outdated_notes
from sweep_service.reporting.provenance import Listing, provenance_parts
from sweep_service.reporting.results import CellResult, Group, Results
from sweep_service.reporting.tables import Table
from sweep_service.reporting.tasks import task_parts
from trainables.store.folder import RunFolder

Part = Table | Chart | Listing

_WITHHELD = (
    "The rows may be private, so neither they nor any text generated from them are shown. "
    "To see them, run: sweep report DIR report.quote_rows=true"
)


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part]
    scope: str = ""
    """What its cells have in common, where the sweep has others."""
    note: str = ""


def sections(
    folder: RunFolder, results: Results, contests: Sequence[Sequence[Contest]]
) -> list[Section]:
    """`contests` has those of each group. A section with nothing to show is left out."""
    found, taken = [], set[tuple[type, str]]()
    for number, (group, own) in enumerate(zip(results.groups, contests, strict=True), 1):
        suffix = f"_{number}" if len(results.groups) > 1 else ""
        for title, parts in _of_group(folder, results, group, own).items():
            named = list(_shown(parts, suffix, taken))
            found.append(Section(title + suffix.replace("_", " "), named, suffix and _scope(group)))
        if results.withholds_rows(group):
            title = "Generations" + suffix.replace("_", " ")
            found.append(Section(title, [], suffix and _scope(group), _WITHHELD))
    found.append(Section("Compute", list(_shown(compute_parts(results), "", taken))))
    provenance = provenance_parts(folder, results.manifest)
    found.append(Section("Reproduction", list(_shown(provenance, "", taken))))
    return [section for section in found if section.parts or section.note]


def caveats(results: Results) -> list[str]:
    """Warnings about the design of the sweep, which hold however well it ran."""
    notes = defaultdict(list)
    for result in results.cells:
        cell = result.cell
        if len(cell.settings.seeds) == 1:
            notes["a single seed, so the spread is unknown and no lead can be trusted"].append(
                result
            )
        if cell.settings.search.size > 1 and not chosen_on_validation(cell):
            note = "the rate was chosen on the rows that it is scored on, so scores are optimistic"
            notes[note].append(result)
        reduced = {"scores": cell.reduced} | {k: task.reduced for k, task in cell.tasks.items()}
        for name, reasons in reduced.items():
            if reasons:
                note = f"reduced {name}, not comparable with published ones ({'; '.join(reasons)})"
                notes[note].append(result)
    for name, cells in _overused_retrains(results).items():
        note = (
            f"{name} is the Retrain of cells that train on different rows, so it is no oracle for "
            "any whose forget rows it has seen; set each one's model.retrain with `per_cell`"
        )
        notes[note] += cells
    return _merged(notes, results)


def _overused_retrains(results: Results) -> dict[str, list[CellResult]]:
    """Only those that the user gave: one that the sweep builds is of its cell's own rows."""
    users = defaultdict(list)
    for result in results.cells:
        if (retrain := result.cell.references.get("retrain")) and not retrain.model.built_by:
            users[retrain.model.digest].append(result)
    return {
        cells[0].cell.references["retrain"].model.name: cells
        for cells in users.values()
        if len({each.cell.data.get("episodes") for each in cells}) > 1
    }


def shown_warnings(results: Results) -> list[str]:
    """Each once, with the cells that it concerns."""
    notes = defaultdict(list)
    for result in results.cells:
        for note in result.warnings:
            notes[note].append(result)
    own = _merged(notes, results) + results.general_warnings + caveats(results)
    return outdated_notes(results.manifest) + own


def _merged(notes: dict[str, list[CellResult]], results: Results) -> list[str]:
    def names(cells: list[CellResult]) -> str:
        every = len(cells) == len(results.cells) > 1
        return "Every cell" if every else "; ".join(each.cell.title for each in cells)

    return [f"{names(cells)}: {note}." for note, cells in notes.items()]


def _of_group(
    folder: RunFolder, results: Results, group: Group, contests: Sequence[Contest]
) -> dict[str, Iterable[Part]]:
    return {
        "Winners": [
            winners.main_table(group, contests),
            winners.every_metric_table(group),
            *views.view_parts(results, group),
            winners.tradeoff_chart(group),
            cost_chart(group),
            searches.setting_chart(group),
        ],
        "Differences": [
            winners.differences_chart(group, contests),
            winners.differences_table(group, contests),
        ],
        "Search": [searches.rate_chart(group), searches.component_chart(group)],
        "Training": [*winners.training_charts(group), *views.exhibit_tables(results, group)],
        "Tasks and diagnostics": task_parts(folder, results, group),
        "Generations": []
        if results.withholds_rows(group)
        else [views.generations_table(results, group)],
    }


def _shown(parts: Iterable[Part], suffix: str, taken: set[tuple[type, str]]) -> Iterator[Part]:
    """Those that hold something, each under a file name of its own: plug-ins choose some."""
    for part in parts:
        if isinstance(part, Listing):
            yield part
            continue
        name = re.sub(r"[^a-z0-9]+", "_", part.name.lower())[:60] + suffix
        while (type(part), name) in taken:
            name += "_"
        taken.add((type(part), name))
        part = replace(part, name=name)
        yield from part.pages() if isinstance(part, Chart) else [part] * bool(part.rows)


def _scope(group: Group) -> str:
    axes = [result.cell.axes for result in group.cells]
    shared = {k: v for k, v in axes[0].items() if all(each.get(k) == v for each in axes)}
    return ", ".join(f"{key}={value}" for key, value in shared.items())
