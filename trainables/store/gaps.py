"""What a folder of format 1 or 2 has lost. It has no index, so its other records must tell."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from trainables.store.damage import MISSING, damaged
from trainables.store.files import Files
from trainables.store.layout import SWEEP_FILE, TRIALS
from trainables.store.records import CellRecord, History, Manifest, Trial

Lost = dict[str, Trial | None]
"""Trials that are gone, each with its record if that is known."""


def lost_trials(files: Files, manifest: Manifest, histories: Mapping[str, History]) -> Lost:
    """Those that the stored report names, that others have built on, or that a gap shows."""
    report = _stored_report(files)
    was_complete = report.get("state") == "completed" and _is_unchanged_since_report(files)
    reported = [name for cell in report.get("cells", ()) for name in cell.get("trials", ())]
    implied = [*reported]
    for cell in manifest.cells:
        own = [e.trial for e in histories.values() if e.trial.cell == cell.id and e.trial.competes]
        implied += _implied_by(cell, own, was_complete)
        winners = (e.id for e in own if was_complete and e.stage == "search" and e.id in reported)
        implied += [f"{name}-seed{seed}" for name in winners for seed in cell.settings.seeds[1:]]
    implied += [each.trial.subject for each in histories.values() if each.trial.subject]
    lost: Lost = dict.fromkeys(name for name in implied if name not in histories)
    cells = {cell.id: cell for cell in manifest.cells}
    for history in histories.values():
        trial = history.trial
        if was_complete and not (history.outcome or trial.task):
            ending = f"{TRIALS}/{trial.id}/outcomes/{history.attempts:04}.json"
            raise damaged(files, ending, MISSING)
        # Whatever has built on a search trial needs the same rate under the same id again.
        search = trial.confirms or (trial.task and not trial.role and trial.subject)
        cell = cells[trial.cell]
        if search and search not in histories and (trial.confirms or _has_first_seed(trial, cell)):
            lost[search] = _search_trial(search, cell, trial)
    return lost


def _implied_by(cell: CellRecord, own: list[Trial], was_complete: bool) -> Iterator[str]:
    for role, reference in cell.references.items():
        if was_complete or (own and role in ("original", cell.against)):
            yield from filter(None, (reference.model.built_by, reference.scored_by))
    searches = [each for each in own if each.stage == "search"]
    # Search trials are numbered from 0, and a grid gives every rate one.
    count = max((int(each.id.rpartition("-")[2]) + 1 for each in searches), default=0)
    is_searched = was_complete or len(own) > len(searches)
    if is_searched and cell.settings.search.sampler == "grid":
        count = max(count, cell.search_trials)
    yield from (f"{cell.id}-{number:03}" for number in range(count))


def _has_first_seed(trial: Trial, cell: CellRecord) -> bool:
    return trial.seed == cell.settings.seeds[0]


def _search_trial(name: str, cell: CellRecord, heir: Trial) -> Trial:
    same = heir.model_dump(include={"cell", "lr", "sampled", "score_at"})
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
