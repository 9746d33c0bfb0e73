"""The winners and scores of a run folder, whether or not its sweep has finished."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal, Self

from search_spaces.schema.sweep import Report
from sweep_service.privacy import has_private_rows, redacted_reason
from sweep_service.reporting.analysis.peaks import Peak, find_peak
from sweep_service.scheduling.cancellation import WantedTrials
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.race import COLLAPSE, LEAST_TIE, Finalist
from sweep_service.scheduling.ranking import hyperparameter_key
from sweep_service.scheduling.robustness.choice import RobustChoice
from sweep_service.scheduling.robustness.recovery import Recovery
from sweep_service.scheduling.robustness.scores import StoredAttacks
from sweep_service.scheduling.search.cell_search import CellSearch
from sweep_service.scheduling.selection import apply_sign
from trainables.store.controls import ProgressRecord, cancelled_cells, read_progress
from trainables.store.folder import RunFolder
from trainables.store.records import DROPPED_CONTEXT, CellRecord, History, Role, Trial
from trainables.store.redaction.urls import scrub

# Scores closer than this are equal: a harmonic mean with a zero in it comes out near 1e-12, not 0.
TIE_TOLERANCE = 1e-9
NO_BETTER = "no better than Original"


@dataclass(frozen=True)
class MeanStd:
    """The mean of a metric over seeds, and its sample standard deviation (None for one seed)."""

    mean: float
    std: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


def mean_std_by_metric(runs: Sequence[Mapping[str, float]]) -> dict[str, MeanStd]:
    """Summarize several runs' metrics. A metric that any run lacks is left out."""
    shared = (key for key in (runs[0] if runs else ()) if all(key in run for run in runs))
    return {key: MeanStd.of([run[key] for run in runs]) for key in shared}


def describe_lost_seeds(runs: Iterable[History]) -> str:
    """Return text such as `seed 1 diverged and seed 2 failed`."""
    return " and ".join(f"seed {run.trial.seed} {run.state}" for run in runs)


class CellResult:
    """One cell's winner so far, and the winner's scores over seeds.

    `runs` are the winner's completed trials, one for each seed, with the search seed's first.
    `lost` are its trials that diverged or failed. `states` counts all the cell's trials by state.
    """

    def __init__(
        self,
        cell: CellRecord,
        histories: Sequence[History],
        attacks: StoredAttacks | None = None,
        cancelled: bool = False,
    ) -> None:
        """Without `attacks`, it knows of no task, and the objective alone chooses."""
        self.cancelled, self._attacks = cancelled, attacks
        self._search = CellSearch(cell, histories)
        self.cell, self.ranking = cell, self._search.ranking
        is_due = self.ranking.contenders and self._search.is_finished
        self.choice = RobustChoice(self.ranking, attacks) if attacks and is_due else None
        """How `search.after_attack` chooses, once there are finalists to choose among."""
        self.winner: Finalist | None = (self.choice or self.ranking).winner
        self.lr = self.winner.search.trial.lr if self.winner else None
        self.runs = self.winner.completed if self.winner else []
        self.lost = self.winner.lost if self.winner else []
        self.states = Counter(run.state for run in self.ranking.histories)
        scored_by = cell.references["original"].scored_by
        self.original_metrics = next(
            (run.metrics for run in histories if run.trial.id == scored_by), {}
        )

    @cached_property
    def finished(self) -> bool:
        return self.choice.is_made if self.choice else self._search.is_finished

    @cached_property
    def recoveries(self) -> list[Recovery]:
        """What each of the cell's attacks got from its winner."""
        return self.recoveries_of(None)

    def recoveries_of(self, seed: int | None) -> list[Recovery]:
        """The same for one of the winner's seeds."""
        if not (self._attacks and self.cell.attacks) or (self.finished and not self.winner):
            return []
        return self._attacks.recoveries(self.cell, self.winner if self.finished else None, seed)

    @property
    def is_ranked(self) -> bool:
        """A cancelled cell's best so far does not compete with a finished one."""
        return self.finished or not self.cancelled

    @cached_property
    def metrics(self) -> dict[str, MeanStd]:
        """The winner's final scores over seeds; none at all if it lost a seed.

        A mean of the other seeds would flatter it, and no stand-in score is the worst possible for
        every metric.
        """
        return {} if self.lost else mean_std_by_metric([run.metrics for run in self.runs])

    @property
    def chosen_epoch(self) -> int | None:
        """The epoch that the winner counts with, under `search.epoch: best`."""
        if self.winner and self.cell.settings.search.epoch == "best":
            return self.winner.stop_at or self.winner.search.done
        return None

    @cached_property
    def peak(self) -> Peak | None:
        """None unless the cell has a winner among several rates that differ in nothing else."""
        lr = self.peak_lr
        return find_peak(self._search.profile(), lr, self.ranking.scale) if lr else None

    @property
    def peak_lr(self) -> float | None:
        """The rate that wins by the objective. It is `lr`, unless an attack chose another."""
        return self.ranking.winner.search.trial.lr if self.ranking.winner else None

    @property
    def lost_seeds(self) -> dict[str, str]:
        """Seed → `diverged` or `failed`, for the winner's seeds that have no final score."""
        return {str(run.trial.seed): run.state for run in self.lost}

    @property
    def rank(self) -> tuple[float, float]:
        """A sort key, greater for better: the share of seeds not lost, then the mean objective."""
        if not (self.winner and self.winner.runs):
            return 0.0, 0.0
        objective = self.metrics.get(self.cell.metric)
        share_kept = 1 - len(self.lost) / len(self.winner.runs)
        return share_kept, apply_sign(self.cell, objective.mean) if objective else 0.0

    @property
    def no_better_than_original(self) -> bool:
        """Whether the winner's lead over Original, if it has any, is too small to tell from none.

        That is, at most the standard error of its mean, or the least tie between two rates.
        """
        metric = self.cell.compared_metric
        score, original = self.metrics.get(metric), self.original_metrics.get(metric)
        if score is None or original is None:
            return False
        error = (score.std or 0.0) / math.sqrt(len(self.runs))
        margin = max(error, LEAST_TIE * abs(original), TIE_TOLERANCE)
        return apply_sign(self.cell, score.mean - original) <= margin

    @property
    def doubt(self) -> str:
        """Why its mean does not show what the cell can do, in a few words; empty if it does."""
        if not self.finished:
            return "cancelled" if self.cancelled else "unfinished"
        if not self.winner:
            return "no winner"
        if fault := describe_lost_seeds(self.lost) or self.winner.fault:
            return fault
        if self.states["failed"]:
            return "a trial failed"
        return NO_BETTER if self.no_better_than_original else ""

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt this cell's winner."""
        notes = [f"{self.states['failed']} of its trials failed"] if self.states["failed"] else []
        if lost := describe_lost_seeds(self.lost):
            notes.append(f"{lost} at the winning rate, so the cell has no mean")
        if self.cancelled:
            notes.append("cancelled; `sweep cancel --undo` takes it up again")
        if not self.finished:
            return [*notes, "not finished, so its winner may change"]
        completed = [run for run in self.ranking.searches if run.state == "completed"]
        if not self.winner:
            cause = "no rate met search.keep on every seed" if completed else "no trial completed"
            return [*notes, f"{cause}, so it has no winner"]
        if self.winner.fault and not self.lost:
            notes.append(f"{self.winner.fault} at the winning rate, so its mean is unreliable")
        notes += self._choice_warnings
        best = (self.ranking.winner or self.winner).first_score
        if self.ranking.candidates[0].first_score - best > COLLAPSE * self.ranking.scale:
            notes.append(
                "rates that scored far higher on the first seed did not hold on the others"
            )
        able = (run for run in completed if self.ranking.penalty(run) < math.inf)
        tied = (run for run in able if abs(self.ranking.score(run) - best) < TIE_TOLERANCE)
        if len({hyperparameter_key(run.trial) for run in tied}) > 1:
            notes.append("several trials tie for the best score, so the winning rate is arbitrary")
        elif edge := self.ranking.edge(self.lr):
            notes.append(f"the winning rate is the {edge} tried; a better one may lie beyond it")
        if any(step.exhibits.get(DROPPED_CONTEXT) for run in self.runs for step in run.steps):
            notes.append("rows that did not fit in its context were dropped before it was scored")
        if self.no_better_than_original:
            notes.append(f"the winner's {self.cell.compared_metric} is {NO_BETTER}'s")
        return notes

    @property
    def is_flattered_by_attack(self) -> bool:
        """Whether it is the best of several finalists under an attack on the reported rows."""
        if not (self.choice and self.finished and self.choice.uses_test_rows):
            return False
        return sum(bool(each.by_seed) for each in self.choice.finalists) > 1

    @property
    def _choice_warnings(self) -> list[str]:
        if not (name := self.cell.settings.search.after_attack):
            return []
        if not self.choice:
            return ["no second rate held and was within search.attack_margin, so no attack chose"]
        unscored = [each for each in self.choice.finalists if each.missing]
        reasons = ", ".join(dict.fromkeys(each.missing for each in unscored))
        if len(unscored) == len(self.choice.finalists):
            return [f"no finalist has a score in {name} ({reasons}), so the objective chose"]
        notes = [f"the winner was chosen by {name}, so that score is optimistic"]
        left_out = f"{len(unscored)} of its finalists could not win, for lack of a score in {name}"
        return notes * self.is_flattered_by_attack + [f"{left_out} ({reasons})"] * bool(unscored)


@dataclass(frozen=True)
class CellGroup:
    """Cells scored on the same rows, in the same way, against the same Original and Retrain.

    Only the cells of one group share a table or a chart.
    """

    cells: list[CellResult]
    references: dict[Role, dict[str, float]]
    """The metrics of Original and Retrain; empty for one that has not been scored yet."""

    @property
    def first_cell(self) -> CellRecord:
        return self.cells[0].cell

    @property
    def headline(self) -> tuple[str, ...]:
        """The metrics that the benchmark wants in the main table."""
        return tuple(dict.fromkeys(key for result in self.cells for key in result.cell.headline))

    @property
    def reduced(self) -> tuple[str, ...]:
        """Every way in which a cell's scores fall short of the benchmark's definition."""
        return tuple(dict.fromkeys(note for result in self.cells for note in result.cell.reduced))


class Results:
    """A snapshot of a run folder, from which the report, the status and the Python API read.

    `histories` holds the trials that train or score a model, and `tasks` holds the downstream
    tasks that run on those models. Credentials are removed from the cells' names.

    Example:
        for result in Results(RunFolder("runs/smoke")).cells:
            print(result.cell.title, result.lr, result.metrics[result.cell.metric].mean)
    """

    def __init__(
        self,
        folder: RunFolder,
        histories: Mapping[str, History] | None = None,
        report: Report | None = None,
    ) -> None:
        """`histories` and `report`, if given, take the place of those that the folder stores."""
        stored = folder.manifest
        cells = tuple(cell.model_copy(update={"axes": scrub(cell.axes)}) for cell in stored.cells)
        self.folder = folder
        self.manifest = stored.model_copy(
            update={"cells": cells, "report": report or stored.report}
        )
        self.all_histories = folder.histories() if histories is None else histories
        self.histories = {
            name: run for name, run in self.all_histories.items() if not run.trial.task
        }
        by_cell = defaultdict(list)
        for history in self.histories.values():
            if history.trial.runs_method:
                by_cell[history.trial.cell].append(history)
        for cell in cells:
            if original := self.histories.get(cell.references["original"].scored_by):
                by_cell[cell.id].append(original)
        cancelled = cancelled_cells(folder.files, folder.cells)
        self.wanted = WantedTrials(cells, cancelled)
        self._attacks = StoredAttacks(folder, self.all_histories)
        self.cells = [CellResult(c, by_cell[c.id], self._attacks, c.id in cancelled) for c in cells]

    @cached_property
    def progress(self) -> ProgressRecord:
        return read_progress(self.folder.files)

    @property
    def spent_budget(self) -> str | None:
        """The budget that ended the latest run, if that left anything undone."""
        return None if self.outcome else self.progress.spent_budget

    def tasks_of(self, result: CellResult) -> list[History]:
        """A finished cell's downstream tasks and diagnostics, with those of its references.

        Any that were run with other settings, or on an earlier winner, are left out.
        """
        is_due = result.cell.tasks and result.finished
        trials = task_trials(result.cell, result.winner) if is_due else []
        return list(map(self._attacks.history, trials))

    def all_tasks_of(self, result: CellResult) -> list[History]:
        """`tasks_of`, and the attacks on the finalists that its winner is chosen among."""
        choosing = map(self._attacks.history, result.choice.trials if result.choice else ())
        return list({run.trial.id: run for run in (*self.tasks_of(result), *choosing)}.values())

    @cached_property
    def tasks(self) -> dict[str, History]:
        return {task.trial.id: task for result in self.cells for task in self.all_tasks_of(result)}

    @cached_property
    def groups(self) -> list[CellGroup]:
        members = defaultdict(list)
        for result in self.cells:
            members[result.cell.scoring].append(result)
        return [CellGroup(cells, self._references(cells[0].cell)) for cells in members.values()]

    def withholds_rows(self, group: CellGroup) -> bool:
        """Whether the report must not quote the group's rows, nor text generated from them."""
        is_private = any(has_private_rows(result.cell) for result in group.cells)
        return is_private and not self.manifest.report.quote_rows

    def reason(self, history: History) -> str | None:
        """Why a trial stopped, in words that quote no private row."""
        return redacted_reason(self.manifest, history)

    @property
    def failures(self) -> list[History]:
        """Whatever failed, and reference models that diverged. Other divergence is a result."""
        return [
            run
            for run in (self.histories | self.tasks).values()
            if run.trial in self.wanted
            if run.state == "failed"
            or (run.state == "diverged" and run.trial.stage in ("finetune", "reference"))
        ]

    @property
    def outcome(self) -> Literal["completed", "failed"] | None:
        """How the sweep ended, or None if it has more to run. A cell without a winner fails it.

        What only cancelled cells need does not count.
        """
        cells = [result for result in self.cells if not result.cancelled]
        if not cells or any(map(self.is_due, self.histories.values())):
            return None
        if self.failures:
            return "failed"
        if any(map(self.is_due, self.tasks.values())):
            return None
        references_scored = all(all(self._references(result.cell).values()) for result in cells)
        if not (references_scored and all(result.finished for result in cells)):
            return None
        return "completed" if all(result.winner for result in cells) else "failed"

    def is_due(self, history: History) -> bool:
        """Whether a trial has yet to end, and a cell that is not cancelled needs it."""
        return history.outcome is None and history.trial in self.wanted

    def trial_name(self, trial: Trial) -> str:
        if not trial.task:
            return trial.id
        return f"{trial.task} on {trial.role.title() if trial.role else trial.subject}"

    def _references(self, cell: CellRecord) -> dict[Role, dict[str, float]]:
        metrics = {}
        for role, reference in sorted(cell.references.items()):
            run = self.histories.get(reference.scored_by)
            metrics[role] = run.metrics if run and run.state == "completed" else {}
        return metrics
