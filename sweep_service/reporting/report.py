"""`DIR/report/`, a pure function of the rest of the folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sweep_service.reporting.charts import Chart
from sweep_service.reporting.contents import Part, caveats, sections, shown_warnings
from sweep_service.reporting.differences import Contest, contests
from sweep_service.reporting.drawing import drawn
from sweep_service.reporting.latex import as_latex
from sweep_service.reporting.pages import html_page, markdown_page, markdown_table
from sweep_service.reporting.results import CellResult, Group, Results
from sweep_service.reporting.spreadsheet import as_csv
from sweep_service.reporting.tables import Table
from sweep_service.reporting.written import replace_report
from trainables.store.folder import RunFolder


def write_report(folder: RunFolder, results: Results) -> dict[str, Any]:
    """Write the report, and return its JSON document."""
    compared = [list(contests(folder, group)) for group in results.groups]
    contents, warnings = sections(folder, results, compared), shown_warnings(results)
    name, state = results.manifest.name, results.outcome or "unfinished"
    document = {
        "name": name,
        "state": state,
        "cells": [_cell(result, results) for result in results.cells],
        "references": [_references(group) for group in results.groups],
        "warnings": results.warnings + caveats(results),
        "differences": [each for own in compared for each in _differences(own)],
    }
    files = dict(each for section in contents for part in section.parts for each in _files(part))
    files["report.html"] = html_page(results, warnings, contents, files).encode()
    files["report.md"] = markdown_page(name, warnings, contents).encode()
    files["report.json"] = json.dumps(document, indent=1).encode()
    replace_report(folder, files)
    return document


def _files(part: Part) -> Iterator[tuple[str, bytes]]:
    if isinstance(part, Table):
        for kind, form in (("md", markdown_table), ("tex", as_latex), ("csv", as_csv)):
            yield f"tables/{part.name}.{kind}", form(part).encode()
    elif isinstance(part, Chart):
        images = drawn(part)
        yield from ((f"figures/{part.name}.{kind}", image) for kind, image in images.items())
        if part.name.startswith("learning_rates"):  # Scripts look for this one beside report.md.
            yield f"{part.name}.png", images["png"]
    else:
        yield part.name, part.text.encode()


def _cell(result: CellResult, results: Results) -> dict[str, Any]:
    runs = result.runs
    return {
        "cell": result.cell.axes,
        "lr": result.lr,
        "sampled": runs[0].trial.sampled if runs else {},
        "metrics": {key: asdict(spread) for key, spread in result.metrics.items()},
        "reduced": result.cell.reduced,
        "seeds": [run.trial.seed for run in runs],
        "trials": [run.trial.id for run in runs],
        "finished": result.finished,
        "edge": result.standings.edge(result.lr),
        "references": next(i for i, group in enumerate(results.groups) if result in group.cells),
    } | ({"lost_seeds": result.lost_seeds} if result.lost_seeds else {})


def _references(group: Group) -> dict[str, Any]:
    return {"reduced": group.first.reduced} | {str(k): v for k, v in group.references.items()}


def _differences(compared: Sequence[Contest]) -> list[dict[str, Any]]:
    return [
        {"cell": first.result.cell.axes, "minus": second.result.cell.axes, "metric": contest.metric}
        | asdict(gap)
        | {"told_apart": bool(gap.sign)}
        for contest in compared
        for first, second, gap in contest.pairs
    ]
