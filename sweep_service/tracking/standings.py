"""The cells in order of merit, each with its result in a few words."""

from dataclasses import dataclass

from sweep_service.reporting.analysis.cell_sets import criterion_sets
from sweep_service.reporting.analysis.definitions import metric_name
from sweep_service.reporting.analysis.results import TIE_TOLERANCE, CellResult, Results
from sweep_service.reporting.parts.tables import format_mean_std
from sweep_service.scheduling.selection import apply_sign
from sweep_service.tracking.names import searched_settings


@dataclass(frozen=True)
class Standing:
    """One row of the sweep's table. A cell without a mean has neither a rank nor a score."""

    result: CellResult
    rank: str
    """Among the cells that it can be compared with, such as `1 of 4`. Tied cells share one."""

    @property
    def score(self) -> str:
        """Such as `Agg 0.702 ± 0.002`, in the metric that the report compares cells on."""
        metric = self.result.cell.compared_metric
        score = self.result.metrics.get(metric)
        return f"{metric_name(metric)} {format_mean_std(score)}" if score else ""

    @property
    def settings(self) -> str:
        winner = self.result.winner
        return searched_settings(winner.search.trial) if winner else ""


def standings(results: Results) -> list[Standing]:
    """Each set of cells that can be compared, with its best first."""
    rows = []
    for cells in (each for group in results.groups for each in criterion_sets(group)):
        merits = {
            result: apply_sign(result.cell, score.mean)
            for result in cells.results
            if (score := result.metrics.get(result.cell.compared_metric))
            if result.is_ranked
        }
        for result in sorted(merits, key=lambda result: -merits[result]):
            place = 1 + sum(other - merits[result] >= TIE_TOLERANCE for other in merits.values())
            rows.append(Standing(result, f"{place} of {len(merits)}"))
        rows += [Standing(result, "") for result in cells.results if result not in merits]
    return rows
