"""`DIR/report/`, a pure function of the rest of the folder."""

import json
from dataclasses import asdict
from typing import Any

from sweep_service.reporting.figures import rate_figure
from sweep_service.reporting.results import CellResult, Group, Results
from sweep_service.reporting.tables import markdown_text, winners_table
from trainables.store.folder import RunFolder

_METHOD = (
    "Each row is the winning rate's final score: mean ± sample standard deviation over seeds. "
    "Figures show the search seed. Rates were chosen on the rows that they are scored on."
)


def write_report(folder: RunFolder, results: Results) -> dict[str, Any]:
    """Write the report, and return its JSON document."""
    parts = [f"# {markdown_text(results.manifest.name)}", _METHOD]
    if results.warnings:
        parts += ["## Warnings", "\n".join(f"- {markdown_text(note)}" for note in results.warnings)]
    for number, group in enumerate(results.groups, 1):
        suffix = f"_{number}" if len(results.groups) > 1 else ""
        table, figure = winners_table(group), f"learning_rates{suffix}.png"
        folder.files.write(f"report/{figure}", rate_figure(group))
        parts += [f"## Winners{suffix.replace('_', ' ')}", table.as_markdown()]
        parts += [markdown_text(table.note), f"![Score against learning rate]({figure})"]
    folder.files.write("report/report.md", "\n\n".join(filter(None, parts)) + "\n")
    document = {
        "name": results.manifest.name,
        "state": results.outcome or "unfinished",
        "cells": [_cell(result, results) for result in results.cells],
        "references": [_references(group) for group in results.groups],
        "warnings": results.warnings,
    }
    folder.files.write("report/report.json", json.dumps(document, indent=1))
    return document


def _cell(result: CellResult, results: Results) -> dict[str, Any]:
    runs = result.winner.completed if result.winner else []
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
    }


def _references(group: Group) -> dict[str, Any]:
    return {"reduced": group.first.reduced} | {str(k): v for k, v in group.references.items()}
