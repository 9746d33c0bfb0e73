"""Choosing among a cell's finalists by their score after an attack."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

from search_spaces.schema.tasks.attacks import WORST_CASE, Attack, named_attacks
from sweep_service.scheduling.downstream import task_trials
from sweep_service.scheduling.race import Finalist
from sweep_service.scheduling.ranking import CellRanking
from sweep_service.scheduling.robustness.recovery import NO_GAP, AttackScore, worst_case
from sweep_service.scheduling.robustness.scores import StoredAttacks
from trainables.store.records import Trial


@dataclass(frozen=True)
class AttackedFinalist:
    """A finalist's scores after the attack, of which less is better."""

    finalist: Finalist
    by_seed: tuple[float, ...] = ()
    floor: float = -math.inf
    """Retrain's score. To give away less than a model that never saw the rows is no merit."""
    missing: str = ""
    """Why it has no score, and so cannot be chosen."""

    @property
    def score(self) -> float:
        return fmean(self.by_seed)


class RobustChoice:
    """The winner of a cell whose training has finished, under `search.after_attack`.

    The attack runs on each of `CellRanking.contenders`, and the one that gives away least wins.
    Those within a standard error of it over seeds tie with it, as do all at or below Retrain, and
    a tie goes to the better objective. If none has a score, the objective's winner stands.

    It is a snapshot of the records, so build another when a task ends.
    """

    def __init__(self, ranking: CellRanking, stored: StoredAttacks) -> None:
        self._ranking, self._stored, self._cell = ranking, stored, ranking.cell
        self._name = self._cell.settings.search.after_attack
        self._attacks: dict[str, list[Attack]] = {}
        self.uses_test_rows = False
        """Whether it chooses on rows that are reported, and so flatters the winner's score."""
        for task, attack in named_attacks(self._name, self._cell.attacks) if self._name else ():
            held_out = attack.on_validation if self._cell.chosen_on_validation else None
            used = held_out.model_copy(update={"scaled": attack.scaled}) if held_out else attack
            self._attacks.setdefault(task, []).append(used)
            self.uses_test_rows |= not held_out

    @cached_property
    def trials(self) -> list[Trial]:
        """The tasks that the choice waits for; none if there is nothing to choose."""
        trials = (t for each in self._ranking.contenders for t in task_trials(self._cell, each))
        return list({trial.id: trial for trial in trials if trial.task in self._attacks}.values())

    @cached_property
    def is_made(self) -> bool:
        return all(self._stored.history(trial).outcome for trial in self.trials)

    @cached_property
    def finalists(self) -> list[AttackedFinalist]:
        return list(map(self._attacked, self._ranking.contenders))

    @cached_property
    def winner(self) -> Finalist | None:
        """Until the choice is made, the objective's winner."""
        scored = [each for each in self.finalists if each.by_seed] if self.is_made else []
        if not scored:
            return self._ranking.winner
        best = min(scored, key=lambda each: each.score)
        count = len(best.by_seed)
        error = stdev(best.by_seed) / math.sqrt(count) if count > 1 else 0.0
        limit = max(best.score + error, best.floor)
        return next(each.finalist for each in scored if each.score <= limit)

    def _attacked(self, finalist: Finalist) -> AttackedFinalist:
        recoveries = self._stored.recoveries(self._cell, finalist, by_task=self._attacks)
        if self._name == WORST_CASE:
            if (worst := worst_case(recoveries)) and worst.is_complete:
                return AttackedFinalist(finalist, tuple(worst.under.by_seed), floor=0.0)
            reasons = [each.missing for each in recoveries if each.missing]
            return AttackedFinalist(finalist, missing=[*reasons, recoveries[0].no_scale][0])
        only = recoveries[0]
        if isinstance(only.seeds, str):
            return AttackedFinalist(finalist, missing=only.seeds)
        if only.no_scale == NO_GAP:  # The finalists' scores would differ by noise alone.
            return AttackedFinalist(finalist, missing=NO_GAP)
        floor = only.retrain.value if isinstance(only.retrain, AttackScore) else -math.inf
        values = tuple(seed.value for seed in only.seeds)
        return AttackedFinalist(finalist, values, 0.0 if only.attack.scaled else floor)
