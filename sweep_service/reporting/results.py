"""What a run folder says, finished or not."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal

from sweep_service.scheduling.cell_search import CellSearch
from sweep_service.scheduling.standings import Finalist, Standings
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Role

# A harmonic mean with a zero in it comes out near 1e-12, not at 0.
_TIE = 1e-9


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None
    """The sample standard deviation over seeds; None for one seed."""


class CellResult:
    def __init__(self, cell: CellRecord, histories: Sequence[History]) -> None:
        self.cell, self.standings = cell, Standings(cell, histories)
        self.winner: Finalist | None = self.standings.winner
        self.lr = self.winner.search.trial.lr if self.winner else None
        self.states = Counter(each.state for each in self.standings.histories)

    @cached_property
    def finished(self) -> bool:
        idle = not (self.states["running"] or self.states["pending"])
        return idle and CellSearch(self.cell).is_finished(self.standings.histories)

    @cached_property
    def metrics(self) -> dict[str, Spread]:
        """The winner's final scores, over the seeds that completed."""
        runs = [run.metrics for run in self.winner.completed] if self.winner else [{}]
        columns = {key: [run[key] for run in runs] for key in runs[0]}
        return {k: Spread(fmean(v), stdev(v) if len(v) > 1 else None) for k, v in columns.items()}

    @property
    def warnings(self) -> list[str]:
        notes = [f"{self.states['failed']} of its trials failed"] if self.states["failed"] else []
        if not self.finished:
            return [*notes, "not finished, so its winner may change"]
        if not self.winner:
            return [*notes, "no trial completed, so it has no winner"]
        finals = (each for each in self.standings.searches if each.state == "completed")
        best = self.standings.score(self.winner.search)
        if sum(abs(self.standings.score(each) - best) < _TIE for each in finals) > 1:
            notes.append("several trials tie for the best score, so the winning rate is arbitrary")
        elif edge := self.standings.edge(self.lr):
            notes.append(f"the winning rate is the {edge} tried; a better one may lie beyond it")
        notes += [
            f"seed {run.trial.seed} {run.state} and is left out of the mean"
            for run in self.winner.repeats
            if run.state != "completed"
        ]
        return notes


@dataclass(frozen=True)
class Group:
    """Cells scored on the same rows, in the same way, against the same Original and Retrain."""

    cells: list[CellResult]
    references: dict[Role, dict[str, float]]

    @property
    def first(self) -> CellRecord:
        return self.cells[0].cell


class Results:
    def __init__(self, folder: RunFolder, histories: Mapping[str, History] | None = None) -> None:
        self.manifest = folder.manifest
        self.histories = folder.histories() if histories is None else histories
        by_cell = defaultdict(list)
        for history in self.histories.values():
            by_cell[history.trial.cell].append(history)
        self.cells = [CellResult(cell, by_cell[cell.id]) for cell in self.manifest.cells]

    @cached_property
    def groups(self) -> list[Group]:
        members = defaultdict(list)
        for result in self.cells:
            members[result.cell.references["original"].scored_by].append(result)
        return [Group(cells, self._references(cells[0].cell)) for cells in members.values()]

    @property
    def failures(self) -> list[History]:
        """Trials that failed, and reference models that diverged."""
        return [
            each
            for each in self.histories.values()
            if each.state == "failed" or (each.state == "diverged" and each.trial.role)
        ]

    @property
    def outcome(self) -> Literal["completed", "failed"] | None:
        """None if the sweep has more to run. A cell without a winner is a failure."""
        if any(each.outcome is None for each in self.histories.values()):
            return None
        if self.failures:
            return "failed"
        scored = all(all(group.references.values()) for group in self.groups)
        if not (scored and all(result.finished for result in self.cells)):
            return None
        return "completed" if all(result.winner for result in self.cells) else "failed"

    @property
    def warnings(self) -> list[str]:
        notes = [f"{r.cell.title}: {note}." for r in self.cells for note in r.warnings]
        notes += [
            f"{e.trial.id} {e.state}: {e.outcome and e.outcome.reason}" for e in self.failures[:10]
        ]
        return notes

    def _references(self, cell: CellRecord) -> dict[Role, dict[str, float]]:
        found = {
            role: self.histories.get(each.scored_by)
            for role, each in sorted(cell.references.items())
        }
        return {
            role: each.metrics if each and each.state == "completed" else {}
            for role, each in found.items()
        }
