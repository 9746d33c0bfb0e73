"""What a folder of format 1 or 2 has lost. It has no index, so its other records must tell."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from trainables.store.corruption import MISSING, corrupt_file
from trainables.store.files.base import Files
from trainables.store.layout import SWEEP_FILE, TRIALS
from trainables.store.records import CellRecord, History, Manifest, Trial

_FIRST_WITH_AN_INDEX = 3

Lost = dict[str, Trial | None]
"""Trials that are gone, each with its record if that is known."""


def infer_lost_trials(files: Files, manifest: Manifest, histories: Mapping[str, History]) -> Lost:
    """The trials that are gone from a folder without an index.

    A trial must have existed if the stored report names it, if another has built on it, or if it
    would fill a gap in the numbering.
    """
    if manifest.format_version >= _FIRST_WITH_AN_INDEX:
        return {}
    report = _stored_report(files)
    was_complete = report.get("state") == "completed" and _is_unchanged_since_report(files)
    reported = [name for cell in report.get("cells", ()) for name in cell.get("trials", ())]
    implied = [*reported]
    trials = [history.trial for history in histories.values()]
    for cell in manifest.cells:
        runs = [trial for trial in trials if trial.cell == cell.id and trial.runs_method]
        implied += _implied_by(cell, runs, was_complete)
        winners = (t.id for t in runs if was_complete and t.stage == "search" and t.id in reported)
        implied += [f"{name}-seed{seed}" for name in winners for seed in cell.settings.seeds[1:]]
    implied += [trial.subject for trial in trials if trial.subject]
    lost: Lost = dict.fromkeys(name for name in implied if name not in histories)
    cells = {cell.id: cell for cell in manifest.cells}
    for history in histories.values():
        trial = history.trial
        if was_complete and not (history.outcome or trial.task):
            ending = f"{TRIALS}/{trial.id}/outcomes/{history.attempts:04}.json"
            raise corrupt_file(files, ending, MISSING)
        # Whatever has built on a search trial needs the same rate under the same id again.
        search = trial.confirms or (trial.task and not trial.role and trial.subject)
        cell = cells[trial.cell]
        is_first_seed = trial.seed == cell.settings.seeds[0]
        if search and search not in histories and (trial.confirms or is_first_seed):
            lost[search] = _search_trial(search, cell, trial)
    return lost


def _implied_by(cell: CellRecord, runs: list[Trial], was_complete: bool) -> Iterator[str]:
    for role, reference in cell.references.items():
        if was_complete or (runs and role in ("original", cell.against)):
            yield from filter(None, (reference.model.built_by, reference.scored_by))
    searches = [trial for trial in runs if trial.stage == "search"]
    # Search trials are numbered from 0, and a grid gives every rate one.
    count = max((int(trial.id.rpartition("-")[2]) + 1 for trial in searches), default=0)
    is_searched = was_complete or len(runs) > len(searches)
    if is_searched and cell.settings.search.sampler == "grid":
        count = max(count, cell.search_trials)
    yield from (f"{cell.id}-{number:03}" for number in range(count))


def _search_trial(name: str, cell: CellRecord, successor: Trial) -> Trial:
    same = successor.model_dump(include={"cell", "lr", "sampled", "score_at"})
    seed = cell.settings.seeds[0]
    return Trial(id=name, stage="search", total=cell.total, seed=seed, protected=True, **same)


def _stored_report(files: Files) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(report := json.loads(files.read("report/report.json")), dict):
            return report
    return {}


def _is_unchanged_since_report(files: Files) -> bool:
    with suppress(OSError):
        return files.read(f"report/{SWEEP_FILE}") == files.read(SWEEP_FILE)
    return False
