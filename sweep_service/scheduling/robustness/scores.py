"""Reading the scores of attacks from the results of tasks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from search_spaces.schema.tasks.attacks import Attack
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.race import LOST_STATES, Finalist
from sweep_service.scheduling.robustness.recovery import (
    NO_RETRAIN,
    NOT_MEASURED,
    PENDING,
    AttackScore,
    Recovery,
)
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Rows, Trial

_READ = WeakKeyDictionary[RunFolder, dict[object, AttackScore | str]]()


def attack_score(
    attack: Attack, results: Sequence[Mapping[str, float]], examples: Callable[[int], Rows]
) -> AttackScore | str:
    """The highest score in a task's results. `examples` gives those of the result at an index."""
    holding = [index for index, metrics in enumerate(results) if attack.metric in metrics]
    if not holding:
        return NOT_MEASURED
    highest = max(holding, key=lambda index: results[index][attack.metric])
    rows = {row: float(value) for row, value in attack.rows(examples(highest))}
    before = (each[attack.before] for each in results if attack.before and attack.before in each)
    return AttackScore(results[highest][attack.metric], rows, next(before, None))


@dataclass(frozen=True)
class StoredAttacks:
    """The attacks in a run folder. `histories` holds its tasks, and may grow."""

    folder: RunFolder
    histories: Mapping[str, History]

    def history(self, trial: Trial) -> History:
        return self.histories.get(trial.id) or History(trial)

    def recoveries(
        self,
        cell: CellRecord,
        finalist: Finalist | None,
        seed: int | None = None,
        by_task: Mapping[str, Sequence[Attack]] | None = None,
    ) -> list[Recovery]:
        """Each of the cell's attacks on a finalist's seeds, or on one. Without it, all are due.

        `by_task` takes the place of the cell's attacks.
        """
        trials = [t for t in task_trials(cell, finalist) if t.role or seed in (None, t.seed)]
        recoveries, unseen = [], PENDING if seed is None else "not attacked"
        for task, attacks in (by_task or cell.attacks).items():
            runs = [self.history(trial) for trial in trials if trial.task == task]
            wanted = finalist.runs[: cell.settings.tasks[task].seeds] if finalist else ()
            lost = [run.state for run in wanted if run.state in LOST_STATES and seed is None]
            for attack in attacks:
                scores = [(run.trial.role, self._score(attack, run)) for run in runs]
                own, by_role = [score for role, score in scores if not role], dict(scores)
                absent = [*lost, *(score for score in own if isinstance(score, str))]
                seeds = tuple(score for score in own if isinstance(score, AttackScore))
                ends = by_role["original"], by_role.get("retrain", NO_RETRAIN)
                recoveries.append(
                    Recovery(task, attack, absent[0] if absent else seeds or unseen, *ends)
                )
        return recoveries

    def _score(self, attack: Attack, run: History) -> AttackScore | str:
        """A task that stopped short has none: what it left out may have been the worst."""
        if run.state != "completed":
            return run.state if run.outcome else PENDING
        if run.done < run.trial.total:
            return "ended early"

        def examples(index: int) -> Rows:
            step = run.steps[index]
            return self.folder.trial(run.trial.id).examples(step) if step.examples else []

        known = _READ.setdefault(self.folder, {})
        if (key := (run.trial.id, run.steps[-1].time, attack.model_dump_json())) not in known:
            known[key] = attack_score(attack, [step.metrics or {} for step in run.steps], examples)
        return known[key]
