"""`sweep compare`: one report on several sweeps, which only reads their run folders."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.findings import caveats, leader_findings
from sweep_service.reporting.analysis.results import CellGroup
from sweep_service.reporting.analysis.several_sweeps import (
    JointGroup,
    NamedSweep,
    joint_groups,
    open_sweeps,
)
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.reporting.documents import cell_entry, difference_entries, reference_entry
from sweep_service.reporting.render.html import Heading
from sweep_service.reporting.render.pages import render_pages
from sweep_service.reporting.report_files import has_report_index, replace_report
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.outline import COMPARISON_SECTIONS, build_sections
from trainables.store.folder import RunFolder
from trainables.store.output_folder import check_output_folder
from trainables.store.redaction.urls import scrub_text

_DOUBTS = {"failed": "failed", "unfinished": "is unfinished"}


@dataclass(frozen=True)
class WrittenComparison:
    groups: list[CellGroup]
    document: dict[str, Any]
    """The content of `report.json`."""


def write_comparison(paths: Sequence[str], out: str) -> WrittenComparison:
    """Write the report to `out/report/`, in place of any earlier comparison's."""
    sweeps, target = open_sweeps(paths), RunFolder(out)
    _check_out(target, sweeps)
    joint = joint_groups(sweeps)
    contexts = list(map(_context, joint))
    warnings = [note for each in joint for note in each.warnings]
    warnings += (f"{s.name}: {note}" for s in sweeps for note in merged_warnings(s.results))
    document = _json_document(sweeps, joint, contexts, warnings)
    trials = sum(run.trial.runs_method for s in sweeps for run in s.results.histories.values())
    heading = Heading(document["name"], document["state"], len(document["cells"]), trials, False)
    sections = list(build_sections(sweeps, contexts, COMPARISON_SECTIONS))
    files = render_pages(heading, document["findings"], warnings, sections)
    replace_report(target, files | {"report.json": json.dumps(document, indent=1).encode()})
    return WrittenComparison([each.group for each in joint], document)


def _check_out(target: RunFolder, sweeps: Sequence[NamedSweep]) -> None:
    url = target.files.url
    if target.has_sweep or any(url.startswith(f"{s.results.folder.files.url}/") for s in sweeps):
        raise BadInput(
            f"{url} belongs to a sweep; choose another --out, which must be new or empty"
        )
    check_output_folder(target.files, ("report",) if has_report_index(target) else ())
    target.files.check_writable()


def _context(joint: JointGroup) -> GroupContext:
    folders = {result: sweep.results.folder for result, (sweep, _) in joint.origins.items()}
    comparisons = list(compare_cells(folders, joint.group))
    return GroupContext(joint.references_from.results, joint.group, comparisons, folders)


def _findings(contexts: Sequence[GroupContext], states: Sequence[str]) -> list[str]:
    folders = {cell: folder for each in contexts for cell, folder in (each.folders or {}).items()}
    doubts = [f"a sweep {_DOUBTS[state]}" for state in _DOUBTS if state in states]
    leaders = leader_findings(folders, [context.group for context in contexts])
    return [*leaders, *caveats(list(folders), doubts)]


def _json_document(
    sweeps: Sequence[NamedSweep],
    joint: Sequence[JointGroup],
    contexts: Sequence[GroupContext],
    warnings: list[str],
) -> dict[str, Any]:
    states = [sweep.results.outcome or "unfinished" for sweep in sweeps]
    return {
        "name": " against ".join(sweep.name for sweep in sweeps),
        "state": min(states, key=("failed", "unfinished", "completed").index),
        "sweeps": [
            {"sweep": sweep.name, "out": scrub_text(sweep.results.folder.files.url), "state": state}
            for sweep, state in zip(sweeps, states, strict=True)
        ],
        "findings": _findings(contexts, states),
        "cells": [
            {"sweep": sweep.name} | cell_entry(result, number)
            for number, each in enumerate(joint)
            for sweep, result in each.origins.values()
        ],
        "references": [reference_entry(each.group) for each in joint],
        "warnings": warnings,
        "no_better_than_original": [
            result.cell.axes
            for each in joint
            for result in each.group.cells
            if result.no_better_than_original
        ],
        **difference_entries(contexts),
    }
