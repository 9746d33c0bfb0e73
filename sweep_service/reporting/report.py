"""Writing `DIR/report/`, which is a pure function of the rest of the run folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.findings import findings
from sweep_service.reporting.analysis.recovery import recovery_entries
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings, unmerged_warnings
from sweep_service.reporting.documents import cell_entry, difference_entries, reference_entry
from sweep_service.reporting.render.html import Heading
from sweep_service.reporting.render.pages import render_pages
from sweep_service.reporting.report_files import replace_report
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.outline import build_sections
from sweep_service.reporting.sections.published import published_entry, reproductions
from trainables.store.folder import RunFolder


def write_report(folder: RunFolder, results: Results) -> dict[str, Any]:
    """Write the report in every format, and return the document of `report.json`."""
    groups = [GroupContext(results, g, list(compare_cells(folder, g))) for g in results.groups]
    sections, warnings = list(build_sections(results, groups)), merged_warnings(results)
    document = _json_document(results, groups)
    trials = sum(run.trial.runs_method for run in results.histories.values())
    name, quotes_rows = results.manifest.name, results.manifest.report.quote_rows
    heading = Heading(name, document["state"], len(results.cells), trials, quotes_rows)
    files = render_pages(heading, document["findings"], warnings, sections)
    files["report.json"] = json.dumps(document, indent=1).encode()
    replace_report(folder, files)
    return document


def _json_document(results: Results, groups: Sequence[GroupContext]) -> dict[str, Any]:
    numbers = {result: i for i, group in enumerate(results.groups) for result in group.cells}
    published = list(map(published_entry, reproductions(groups)))
    recovery = [
        {"cell": r.cell.axes} | entry
        for r in results.cells
        for entry in recovery_entries(r.recoveries)
    ]
    occasional = {"published": published, "recovery": recovery}
    return {
        "name": results.manifest.name,
        "state": results.outcome or "unfinished",
        **({"spent_budget": results.spent_budget} if results.spent_budget else {}),
        "findings": findings(results),
        "cells": [cell_entry(result, numbers[result]) for result in results.cells],
        "references": list(map(reference_entry, results.groups)),
        "warnings": unmerged_warnings(results),
        "no_better_than_original": [
            r.cell.axes for r in results.cells if r.no_better_than_original
        ],
        **difference_entries(groups),
        "peaks": [
            {"cell": result.cell.axes, "lr": result.peak_lr, **asdict(peak), "width": peak.width}
            for result in results.cells
            if (peak := result.peak)
        ],
    } | {key: entries for key, entries in occasional.items() if entries}
