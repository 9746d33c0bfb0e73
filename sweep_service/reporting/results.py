"""What a run folder says, finished or not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal, Self

from search_spaces.sweep import Report
from sweep_service.privacy import has_private_rows, shown_cautions, shown_reason
from sweep_service.reporting.outdated import outdated_notes
from sweep_service.scheduling.cell_search import CellSearch
from sweep_service.scheduling.curves import signed
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.standings import Finalist, Standings, setting_of
from trainables.store.addresses import scrubbed
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Role, Trial

# A harmonic mean with a zero in it comes out near 1e-12, not at 0.
TIE = 1e-9
_MOST_FAILURES = 10
# What a task counts in the metrics that end so.
_SHORTFALLS = {
    "beyond_window": "rows beyond the model's window were not scored",
    "longer": "questions on documents longer than every length were left out",
    "truncations": "prompts were cut to fit the model's window",
}


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None
    """The sample standard deviation over seeds; None for one seed."""

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


def spreads(runs: Sequence[Mapping[str, float]]) -> dict[str, Spread]:
    """Of the metrics that every run has."""
    shared = (key for key in (runs[0] if runs else ()) if all(key in run for run in runs))
    return {key: Spread.of([run[key] for run in runs]) for key in shared}


def losses(runs: Iterable[History]) -> str:
    """Such as `seed 1 diverged and seed 2 failed`."""
    return " and ".join(f"seed {run.trial.seed} {run.state}" for run in runs)


class CellResult:
    def __init__(self, cell: CellRecord, histories: Sequence[History]) -> None:
        self.cell, self.standings = cell, Standings(cell, histories)
        self.winner: Finalist | None = self.standings.winner
        self.lr = self.winner.search.trial.lr if self.winner else None
        self.runs = self.winner.completed if self.winner else []
        self.lost = self.winner.lost if self.winner else []
        self.states = Counter(each.state for each in self.standings.histories)

    @cached_property
    def finished(self) -> bool:
        idle = all(each.outcome for each in self.standings.histories)
        return idle and CellSearch(self.cell).is_finished(self.standings.histories)

    @cached_property
    def metrics(self) -> dict[str, Spread]:
        """The winner's final scores over seeds; none at all if it lost a seed.

        A mean of the other seeds would flatter it, and no stand-in score is the worst possible for
        every metric.
        """
        return {} if self.lost else spreads([run.metrics for run in self.runs])

    @property
    def lost_seeds(self) -> dict[str, str]:
        """Seed → `diverged` or `failed`, for those of the winner that have no final score."""
        return {str(run.trial.seed): run.state for run in self.lost}

    @property
    def rank(self) -> tuple[float, float]:
        """Greater is better: the share of seeds that were not lost, then the objective's mean."""
        if not self.winner:
            return 0.0, 0.0
        mean = self.metrics.get(self.cell.metric)
        kept = 1 - len(self.lost) / len(self.winner.runs)
        return kept, signed(self.cell, mean.mean) if mean else 0.0

    @property
    def warnings(self) -> list[str]:
        notes = [f"{self.states['failed']} of its trials failed"] if self.states["failed"] else []
        if self.lost:
            notes.append(f"{losses(self.lost)} at the winning rate, so the cell has no mean")
        if not self.finished:
            return [*notes, "not finished, so its winner may change"]
        if not self.winner:
            return [*notes, "no trial completed, so it has no winner"]
        finals = (each for each in self.standings.searches if each.state == "completed")
        best = self.standings.score(self.winner.search)
        tied = {setting_of(e.trial) for e in finals if abs(self.standings.score(e) - best) < TIE}
        if len(tied) > 1:
            notes.append("several trials tie for the best score, so the winning rate is arbitrary")
        elif edge := self.standings.edge(self.lr):
            notes.append(f"the winning rate is the {edge} tried; a better one may lie beyond it")
        if any(step.exhibits.get("dropped_context") for run in self.runs for step in run.steps):
            notes.append("rows that did not fit in its context were dropped before it was scored")
        return notes


@dataclass(frozen=True)
class Group:
    """Cells scored on the same rows, in the same way, against the same Original and Retrain."""

    cells: list[CellResult]
    references: dict[Role, dict[str, float]]

    @property
    def first(self) -> CellRecord:
        return self.cells[0].cell

    @property
    def headline(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for each in self.cells for key in each.cell.headline))

    @property
    def reduced(self) -> tuple[str, ...]:
        """Cells that train on different rows may fall short in different ways."""
        return tuple(dict.fromkeys(note for each in self.cells for note in each.cell.reduced))


class Results:
    def __init__(
        self,
        folder: RunFolder,
        histories: Mapping[str, History] | None = None,
        report: Report | None = None,
    ) -> None:
        """`report` takes the place of the settings that the folder has stored."""
        cells = tuple(
            cell.model_copy(update={"axes": scrubbed(cell.axes)}) for cell in folder.manifest.cells
        )
        shown = {"cells": cells, "report": report or folder.manifest.report}
        self.manifest = folder.manifest.model_copy(update=shown)
        self._stored = folder.histories() if histories is None else histories
        self.histories = {k: each for k, each in self._stored.items() if not each.trial.task}
        by_cell = defaultdict(list)
        for history in self.histories.values():
            by_cell[history.trial.cell].append(history)
        self.cells = [CellResult(cell, by_cell[cell.id]) for cell in self.manifest.cells]

    def tasks_of(self, result: CellResult) -> list[History]:
        """A finished cell's downstream tasks and diagnostics, with those of its references.

        Any that were run with other settings, or on an earlier winner, are left out.
        """
        wanted = result.cell.tasks and result.finished
        trials = task_trials(result.cell, result.winner) if wanted else []
        return [self._stored.get(trial.id) or History(trial) for trial in trials]

    @cached_property
    def tasks(self) -> dict[str, History]:
        return {each.trial.id: each for result in self.cells for each in self.tasks_of(result)}

    @cached_property
    def groups(self) -> list[Group]:
        members = defaultdict(list)
        for result in self.cells:
            references = result.cell.references.values()
            members[frozenset(each.scored_by for each in references)].append(result)
        return [Group(cells, self._references(cells[0].cell)) for cells in members.values()]

    def withholds_rows(self, group: Group) -> bool:
        private = any(has_private_rows(result.cell) for result in group.cells)
        return private and not self.manifest.report.quote_rows

    def reason(self, history: History) -> str | None:
        return shown_reason(self.manifest, history)

    @property
    def failures(self) -> list[History]:
        """Whatever failed, and reference models that diverged. A task that did is a finding."""
        return [
            each
            for each in (self.histories | self.tasks).values()
            if each.state == "failed"
            or (each.state == "diverged" and each.trial.stage in ("finetune", "reference"))
        ]

    @property
    def outcome(self) -> Literal["completed", "failed"] | None:
        """None if the sweep has more to run. A cell without a winner is a failure."""
        if any(each.outcome is None for each in self.histories.values()):
            return None
        if self.failures:
            return "failed"
        if any(each.outcome is None for each in self.tasks.values()):
            return None
        scored = all(all(group.references.values()) for group in self.groups)
        if not (scored and all(result.finished for result in self.cells)):
            return None
        return "completed" if all(result.winner for result in self.cells) else "failed"

    @property
    def warnings(self) -> list[str]:
        notes = [f"{r.cell.title}: {note}." for r in self.cells for note in r.warnings]
        return outdated_notes(self.manifest) + notes + self.general_warnings

    @property
    def general_warnings(self) -> list[str]:
        """Those that are not about one cell's winner."""
        notes = [
            f"{self.name_of(e.trial)} {e.state}: {self.reason(e)}"
            for e in self.failures[:_MOST_FAILURES]
        ]
        if (more := len(self.failures) - _MOST_FAILURES) > 0:
            notes.append(f"{more} more failed; the report's table of trials says why.")
        notes += [
            f"{e.trial.id} is paused ({e.pause}); `sweep resume` continues it."
            for e in self.histories.values()
            if e.pause
        ]
        if waiting := sum(each.outcome is None for each in self.tasks.values()):
            notes.append(f"{waiting} downstream tasks have yet to finish.")
        notes += [
            f"{self.name_of(e.trial)} ended after {e.done} of {e.trial.total} points, as its "
            "training diverged or stopped; means over seeds end there too."
            for e in self.tasks.values()
            if e.state == "completed" and e.done < e.trial.total
        ]
        notes += [
            f"{self.name_of(e.trial)} diverged after {e.done} of {e.trial.total} points "
            f"({self.reason(e)}); means over seeds end there too."
            for e in self.tasks.values()
            if e.state == "diverged"
        ]
        notes += _shortfalls(self.tasks.values())
        cautions = defaultdict(list)
        for cell in self.manifest.cells:
            for note in dict.fromkeys(shown_cautions(cell, self.manifest.report.quote_rows)):
                cautions[note].append(cell.title)
        for note, titles in cautions.items():
            notes.append(f"{'; '.join(titles)}: " * (len(titles) < len(self.cells)) + f"{note}.")
        return notes

    def name_of(self, trial: Trial) -> str:
        if not trial.task:
            return trial.id
        return f"{trial.task} on {trial.role.title() if trial.role else trial.subject}"

    def _references(self, cell: CellRecord) -> dict[Role, dict[str, float]]:
        found = {
            role: self.histories.get(each.scored_by)
            for role, each in sorted(cell.references.items())
        }
        return {
            role: each.metrics if each and each.state == "completed" else {}
            for role, each in found.items()
        }


def _shortfalls(tasks: Iterable[History]) -> list[str]:
    places: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)
    for task in tasks:
        for key, count in (each for step in task.steps for each in (step.metrics or {}).items()):
            place, _, kind = key.rpartition("/")
            if count and kind in _SHORTFALLS:
                places[task.trial.task, _SHORTFALLS[kind]][place] = None
    return [f"{task}: {note} ({', '.join(own)})." for (task, note), own in places.items()]
