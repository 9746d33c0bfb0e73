"""Continuing a sweep after its plug-ins were edited.

A cell whose code has changed goes on as a new version, with trials of its own. The earlier
version's trials stay where they are, and only the manifest says which version counts. So the change
is one atomic write, and undoing the edit brings the earlier version back.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import BadInput
from sweep_service.run.admission.continuation import AnotherSweep, trained_cells
from sweep_service.scheduling.references import reference_trials
from trainables.store.folder import RunFolder
from trainables.store.records import FORMAT_VERSION, METHOD_DATA_PREFIX, CellRecord


@dataclass(frozen=True)
class Versions:
    """Which version of each cell a sweep goes on with."""

    cells: list[CellRecord]
    """The sweep's cells, each with its version."""
    continued: RunFolder
    """The folder as it reads with those versions as its cells. Nothing has been written yet."""
    notices: list[str]


def choose_versions(folder: RunFolder, cells: list[CellRecord], rerun_changed: bool) -> Versions:
    """Give each cell its version. Unless `rerun_changed`, refuse an edit that needs new trials."""
    current, earlier = dict(folder.cells), list(folder.manifest.earlier_versions)
    edited = [cell for cell in cells if cell.id in current and current[cell.id].code != cell.code]
    trained = trained_cells(folder) if edited else set()
    changed, notices = [], _task_notices(folder, cells)
    for cell in edited:
        stored = current[cell.id]
        if _benchmark_was_edited(stored, cell):
            _check_row_kinds(folder, cell)
        versions = [each for each in earlier if each.id == cell.id]
        if same := next((each for each in versions if _contents(each) == _contents(cell)), None):
            earlier.remove(same)
            current[cell.id] = same
            notices.append(f"{cell.title} has the code of its version {same.version} again")
        elif cell.id in trained or not _has_the_same_work(stored, cell):
            number = 1 + max(each.version for each in (stored, *versions))
            current[cell.id] = _next_version(stored, cell, number)
            changed.append(cell)
        else:  # A plug-in that has only ever crashed may be fixed.
            continue
        earlier.append(stored)
    if changed and not rerun_changed:
        raise BadInput(
            f"the plug-ins have been edited since the results in {folder.files.url} were made:\n"
            + "".join(f"  {line}\n" for line in _describe_edits(folder, changed))
            + f"That is {len(changed)} of {len(cells)} cells. Add --rerun-changed to run those "
            "again, and keep their results so far as an earlier version. Or undo the edit"
        )
    notices += [
        f"{line}; new trials run, and the results so far are kept as an earlier version"
        for line in _describe_edits(folder, changed)
    ]
    versions_of = {name: cell.version for name, cell in current.items()}
    cells = [cell.model_copy(update={"version": versions_of.get(cell.id, 1)}) for cell in cells]
    if current == folder.cells:
        return Versions(cells, folder, notices)
    chosen = {"cells": tuple(current.values()), "earlier_versions": tuple(earlier)}
    manifest = folder.manifest.model_copy(update=chosen | {"format_version": FORMAT_VERSION})
    return Versions(cells, folder.with_manifest(manifest), notices)


def hand_over_references(folder: RunFolder) -> None:
    """Give an unfinished Original or Retrain to a cell that still has it, if its own has not.

    A trial takes its rows from its cell, and an edited benchmark may give other rows.
    """
    if not folder.manifest.earlier_versions:
        return
    owners = defaultdict(list)
    for cell in folder.manifest.cells:
        for reference in reference_trials(cell):
            owners[reference.trial.id].append(cell.id)
    for name, history in folder.remaining_histories().items():
        is_orphan = name in owners and history.trial.cell not in owners[name]
        if is_orphan and history.state not in ("completed", "diverged"):
            folder.trial(name).create(history.trial.model_copy(update={"cell": owners[name][0]}))


def _check_row_kinds(folder: RunFolder, cell: CellRecord) -> None:
    """Before key version 3, a fine-tune's id lacks its rows' class, which decides the labels."""
    manifest = folder.manifest
    for role, reference in cell.references.items():
        kinds = {
            other.row_kinds[role]
            for other in (*manifest.cells, *manifest.earlier_versions, *manifest.dropped_cells)
            if role in other.row_kinds
            and other.references[role].model.built_by == reference.model.built_by
        }
        if kinds and cell.row_kinds[role] not in kinds:
            name = cell.settings.benchmark.name
            difference = f"{name} now gives {role.title()} the same text in another class of row"
            raise AnotherSweep(folder, difference)


def _contents(cell: CellRecord) -> tuple[Any, ...]:
    scored_by = {role: reference.scored_by for role, reference in cell.references.items()}
    return cell.code, cell.data, cell.plugin_data, cell.bf16, cell.total, scored_by


def _has_the_same_work(stored: CellRecord, cell: CellRecord) -> bool:
    """Whether the trials that were planned for the stored code suit the new."""
    is_alike = (stored.total, _method_rows(stored)) == (cell.total, _method_rows(cell))
    return is_alike and not _benchmark_was_edited(stored, cell)


def _next_version(stored: CellRecord, cell: CellRecord, number: int) -> CellRecord:
    """The stored cell with what the edit explains, so that any other change is still refused."""
    data = {key: value for key, value in stored.data.items() if key not in _method_rows(stored)}
    update = {"version": number, "code": cell.code, "data": data | _method_rows(cell)}
    if _benchmark_was_edited(stored, cell):
        update["data"] = cell.data
        before, now = _given_models(stored), _given_models(cell)
        if all(before[key] == now[key] for key in before.keys() & now):
            update["references"] = cell.references
    return stored.model_copy(update=update | {"earlier_winners": ()})


def _method_rows(cell: CellRecord) -> dict[str, str]:
    return {key: value for key, value in cell.data.items() if key.startswith(METHOD_DATA_PREFIX)}


def _given_models(cell: CellRecord) -> dict[str, str]:
    models = [("base", cell.base), *((role, ref.model) for role, ref in cell.references.items())]
    return {key: model.digest for key, model in models if model and not model.built_by}


def _benchmark_was_edited(stored: CellRecord, cell: CellRecord) -> bool:
    return stored.code.get(name := cell.settings.benchmark.name) != cell.code.get(name)


def _describe_edits(folder: RunFolder, changed: list[CellRecord]) -> list[str]:
    titles = defaultdict(list)
    for cell in changed:
        for name in cell.code:
            if cell.code[name] != folder.cells[cell.id].code.get(name):
                titles[name].append(cell.title)
    return [f"{name}'s code has changed, in {', '.join(each)}" for name, each in titles.items()]


def _task_notices(folder: RunFolder, cells: list[CellRecord]) -> list[str]:
    """A task's results are stored under its key, so a changed one runs again by itself."""
    names = (
        name
        for cell in cells
        if (stored := folder.cells.get(cell.id))
        for name, task in cell.tasks.items()
        if name in stored.tasks and stored.tasks[name].key != task.key
    )
    return [
        f"the task {name} has other code, settings or data now, so its earlier results do not count"
        for name in dict.fromkeys(names)
    ]
