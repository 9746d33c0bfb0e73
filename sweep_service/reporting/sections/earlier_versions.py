"""The section on what cells scored before their plug-ins were edited."""

from collections.abc import Iterator

from sweep_service.reporting.analysis.earlier_versions import earlier_results
from sweep_service.reporting.analysis.results import CellResult, Results
from sweep_service.reporting.parts.tables import (
    Table,
    format_lr,
    format_mean_std,
    format_seed_count,
)

_HEADER = ["Cell", "Version", "Code", "Metric", "Rate", "Seeds", "Score", "Remarks"]
_NOTE = (
    "These results are of code that has been edited since. They count nowhere else in this report."
)


def earlier_version_parts(results: Results) -> Iterator[Table]:
    rows = [_row(result, results) for result in earlier_results(results.folder)]
    yield Table(_HEADER, rows, _NOTE, "earlier_versions", "Winners of earlier versions", labels=4)


def _row(result: CellResult, results: Results) -> list[str]:
    cell = result.cell
    is_comparable = any(cell.scoring == other.cell.scoring for other in results.cells)
    remarks = [
        result.doubt,
        "reduced" * bool(cell.reduced),
        "scored otherwise" * (not is_comparable),
    ]
    return [
        cell.title,
        str(cell.version),
        ", ".join(f"{name} {code[:8]}" for name, code in cell.code.items()),
        cell.compared_metric,
        format_lr(result.lr),
        format_seed_count(len(result.runs), len(result.lost)),
        format_mean_std(result.metrics.get(cell.compared_metric)),
        "; ".join(filter(None, remarks)),
    ]
