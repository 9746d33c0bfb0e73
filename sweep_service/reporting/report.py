"""Writing `DIR/report/`, which is a pure function of the rest of the run folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import CellResult, Results
from sweep_service.reporting.analysis.warnings import merged_warnings, unmerged_warnings
from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import Table
from sweep_service.reporting.render.figures import draw_chart
from sweep_service.reporting.render.html import html_page
from sweep_service.reporting.render.latex import as_latex
from sweep_service.reporting.render.markdown import as_markdown, markdown_page
from sweep_service.reporting.render.spreadsheet import as_csv
from sweep_service.reporting.report_files import replace_report
from sweep_service.reporting.sections.base import GroupContext, Part
from sweep_service.reporting.sections.outline import build_sections
from sweep_service.reporting.sections.published import published_entry, reproductions
from trainables.store.folder import RunFolder


def write_report(folder: RunFolder, results: Results) -> dict[str, Any]:
    """Write the report in every format, and return the document of `report.json`."""
    groups = [GroupContext(results, g, list(compare_cells(folder, g))) for g in results.groups]
    sections, warnings = list(build_sections(results, groups)), merged_warnings(results)
    document = _json_document(results, groups)
    files = dict(file for section in sections for part in section.parts for file in _render(part))
    files["report.html"] = html_page(results, warnings, sections, files).encode()
    files["report.md"] = markdown_page(results.manifest.name, warnings, sections).encode()
    files["report.json"] = json.dumps(document, indent=1).encode()
    replace_report(folder, files)
    return document


def _render(part: Part) -> Iterator[tuple[str, bytes]]:
    """The path within `report/` and the content of each of a part's files."""
    if isinstance(part, Table):
        for extension, render in (("md", as_markdown), ("tex", as_latex), ("csv", as_csv)):
            yield f"tables/{part.name}.{extension}", render(part).encode()
    elif isinstance(part, Chart):
        for extension, image in draw_chart(part).items():
            yield f"figures/{part.name}.{extension}", image
    else:
        yield part.name, part.text.encode()


def _json_document(results: Results, groups: Sequence[GroupContext]) -> dict[str, Any]:
    differences = [
        {"cell": first.result.cell.axes, "minus": second.result.cell.axes}
        | {"metric": comparison.metric, **asdict(gap), "told_apart": bool(gap.sign)}
        for context in groups
        for comparison in context.comparisons
        for first, second, gap in comparison.pairs
    ]
    published = list(map(published_entry, reproductions(groups)))
    return {
        "name": results.manifest.name,
        "state": results.outcome or "unfinished",
        "cells": [_cell_entry(result, results) for result in results.cells],
        "references": [{"reduced": g.first_cell.reduced, **g.references} for g in results.groups],
        "warnings": unmerged_warnings(results),
        "no_better_than_original": [
            r.cell.axes for r in results.cells if r.no_better_than_original
        ],
        "differences": differences,
        "peaks": [
            {"cell": result.cell.axes, "lr": result.lr, **asdict(peak), "width": peak.width}
            for result in results.cells
            if (peak := result.peak)
        ],
    } | ({"published": published} if published else {})


def _cell_entry(result: CellResult, results: Results) -> dict[str, Any]:
    occasional = {"lost_seeds": result.lost_seeds, "epoch": result.chosen_epoch}
    return {
        "cell": result.cell.axes,
        "lr": result.lr,
        "sampled": result.runs[0].trial.sampled if result.runs else {},
        "metrics": {key: asdict(score) for key, score in result.metrics.items()},
        "reduced": result.cell.reduced,
        "seeds": [run.trial.seed for run in result.runs],
        "trials": [run.trial.id for run in result.runs],
        "finished": result.finished,
        "edge": result.ranking.edge(result.lr),
        "references": next(i for i, group in enumerate(results.groups) if result in group.cells),
    } | {key: value for key, value in occasional.items() if value}
