"""What a section is built from, and what it yields."""

from dataclasses import dataclass
from functools import cached_property

from sweep_service.reporting.analysis.differences import (
    Comparison,
    Folders,
    compare_across,
    compare_named,
)
from sweep_service.reporting.analysis.results import CellGroup, Results
from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import Table


@dataclass(frozen=True)
class CodeBlock:
    """The text of a file, such as the sweep file. It is also written to `report/` as `name`."""

    name: str
    title: str
    text: str
    folded: bool = False
    """Whether it is collapsed in report.html, and only linked from report.md."""


Part = Table | Chart | CodeBlock


@dataclass(frozen=True)
class GroupContext:
    """The input of a section that the report repeats for each group of cells."""

    results: Results
    group: CellGroup
    comparisons: list[Comparison]
    """The group's comparisons, which are computed once because the bootstrap is slow."""
    folders: Folders | None = None
    """In a report on several sweeps, the folder of each cell."""

    @cached_property
    def across(self) -> list[Comparison]:
        """The comparisons of all cells, whatever they differ in."""
        return list(compare_across(self.folders or self.results.folder, self.group))

    @cached_property
    def named(self) -> list[Comparison]:
        """Those of `report.compare`, which a report on several sweeps leaves to each one's own."""
        named = () if self.folders else self.results.manifest.report.compare
        return list(compare_named(self.results.folder, self.group, named))
