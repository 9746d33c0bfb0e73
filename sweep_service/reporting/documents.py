"""The entries of `report.json` that a report on one sweep and on several have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sweep_service.reporting.analysis.differences import Comparison
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.reporting.sections.base import GroupContext


def cell_entry(result: CellResult, group: int) -> dict[str, Any]:
    """`group` is the place of its group's entry among the references."""
    occasional: dict[str, Any] = {"lost_seeds": result.lost_seeds, "epoch": result.chosen_epoch}
    occasional["cancelled"] = result.cancelled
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
        "references": group,
    } | {key: value for key, value in occasional.items() if value}


def reference_entry(group: CellGroup) -> dict[str, Any]:
    return dict([("reduced", group.first_cell.reduced), *group.references.items()])


def difference_entries(groups: Sequence[GroupContext]) -> dict[str, list[dict[str, Any]]]:
    """A key for each table of differences. Only `differences` is there even when it is empty."""
    occasional = {
        "all_differences": _pairs(each for context in groups for each in context.across),
        "named_differences": _pairs(each for context in groups for each in context.named),
    }
    usual = _pairs(each for context in groups for each in context.comparisons)
    return {"differences": usual} | {key: pairs for key, pairs in occasional.items() if pairs}


def _pairs(comparisons: Iterable[Comparison]) -> list[dict[str, Any]]:
    return [
        {"cell": first.result.cell.axes, "minus": second.result.cell.axes}
        | {"metric": comparison.metric, **asdict(gap), "told_apart": bool(gap.sign)}
        for comparison in comparisons
        for first, second, gap in comparison.pairs
    ]
