"""All that MLflow is told of a sweep beyond its trials, worked out before a store is asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.tracking.standings import Standing, standings
from trainables.store.folder import RunFolder
from trainables.store.records import History


@dataclass(frozen=True)
class Summary:
    """The report's findings, and the cells in order of merit.

    It quotes no private row even if the sweep allows that, since the permission may be withdrawn.
    """

    results: Results
    findings: list[str]
    standings: list[Standing]

    @classmethod
    def of(cls, folder: RunFolder, histories: Mapping[str, History]) -> Self:
        from sweep_service.reporting.analysis.findings import findings  # Imports torch.

        report = folder.manifest.report.model_copy(update={"quote_rows": False})
        results = Results(folder, histories, report)
        try:
            sentences = findings(results)
        except (BadInput, OSError):  # The trials' curves are still worth sending.
            sentences = ["The stored scores of rows cannot be read; `sweep report` says why."]
        return cls(results, sentences, standings(results))
