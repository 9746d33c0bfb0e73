"""One task's runs in a group of cells, arranged by the model that each was run on."""

from dataclasses import dataclass, replace
from functools import cached_property

from sweep_service.reporting.analysis.cell_sets import CellSet, panel_sets
from sweep_service.reporting.analysis.results import (
    CellGroup,
    CellResult,
    Results,
    describe_lost_seeds,
)
from sweep_service.reporting.parts.labels import reduced_note
from sweep_service.reporting.parts.lines import ModelRuns
from sweep_service.scheduling.race import LOST_STATES
from trainables.store.records import History, Step

MEANS_NOTE = (
    "Mean ± standard deviation over seeds. Where one seed diverged, failed or stopped, "
    "there is no mean from that point on."
)


@dataclass(frozen=True)
class TaskRuns:
    """The runs of the task `name` that have ended."""

    name: str
    results: Results
    group: CellGroup

    @cached_property
    def cells(self) -> list[CellResult]:
        return [result for result in self.group.cells if self.name in result.cell.tasks]

    @cached_property
    def by_set(self) -> list[tuple[CellSet, list[ModelRuns]]]:
        """For each set of cells that share a panel: its winners, then its references."""
        runs = {
            result: [run for run in self.results.tasks_of(result) if run.trial.task == self.name]
            for result in self.group.cells
        }
        trials = (run.trial for cell_runs in runs.values() for run in cell_runs)
        roles = {trial.id: trial.role for trial in trials if trial.role}
        # Cells with other rows to forget, or other settings of the task, have their own references.
        shared = len(roles) == len(set(roles.values()))
        reference_names: dict[str, str] = {}
        by_set = []
        for cell_set in panel_sets(self.group):
            winners, references = [], {}
            for member in cell_set.members:
                title, color = member.result.cell.title, member.color_index
                ended = [run for run in runs[member.result] if run.outcome]
                for run in ended:
                    if role := run.trial.role:
                        name = role.title() if shared else f"{role.title()}, as for {title}"
                        name = reference_names.setdefault(run.trial.id, name)
                        tint = None if shared else color
                        references[name] = ModelRuns(name, name, [run], role, tint)
                if seeds := [run for run in ended if not run.trial.role]:
                    lost = self._lost_seeds(member.result)
                    winners.append(ModelRuns(title, member.label, seeds, None, color, lost))
            by_set.append((cell_set, [*winners, *references.values()]))
        return by_set

    @cached_property
    def models(self) -> list[ModelRuns]:
        """Every model once: the references, then the winners."""
        by_name = {model.name: model for _, models in self.by_set for model in models}
        return sorted(by_name.values(), key=lambda model: not model.role)

    @cached_property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for step in self._steps for name in step.metrics or ()))

    @cached_property
    def has_epochs(self) -> bool:
        return any(step.epoch is not None for step in self._steps)

    @cached_property
    def note(self) -> str:
        """What a reader must know of each table and figure: lost seeds and reduced scores."""
        reduced = [note for result in self.cells for note in result.cell.tasks[self.name].reduced]
        if set(self.metric_names) & set(self.group.headline):
            reduced += self.group.reduced
        lost = [f"{m.name} ({describe_lost_seeds(m.lost)})" for m in self.models if m.lost]
        no_mean = f"No mean, for lack of a model: {'; '.join(lost)}." if lost else ""
        return f"{no_mean} {reduced_note(tuple(dict.fromkeys(reduced)))}".strip()

    def final(self, model: ModelRuns) -> ModelRuns:
        """`model` with one step in each run, which holds the last value of every metric.

        Only the results that all seeds gave are used, so that a mean never mixes two stages. A
        task with epochs that ended early has no final values.
        """
        ended_early = self.has_epochs and incomplete_runs(model)
        count = 0 if ended_early else min(len(run.steps) for run in model.runs)
        runs = []
        for run in model.runs:
            metrics = {k: v for step in run.steps[:count] for k, v in (step.metrics or {}).items()}
            runs.append(replace(run, steps=(Step(done=count, metrics=metrics),)))
        return replace(model, runs=runs)

    @property
    def _steps(self) -> list[Step]:
        return [step for model in self.models for run in model.runs for step in run.steps]

    def _lost_seeds(self, result: CellResult) -> list[History]:
        """The seeds that the task was to run on, had their training ended in a model."""
        seeds = result.cell.settings.tasks[self.name].seeds
        runs = result.winner.runs[:seeds] if result.winner else ()
        return [run for run in runs if run.state in LOST_STATES]


def incomplete_runs(model: ModelRuns) -> list[History]:
    return [run for run in model.runs if run.state in LOST_STATES or run.done < run.trial.total]
