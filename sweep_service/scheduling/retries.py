"""Whether a failed attempt is followed by another, and with what micro-batch."""

from collections import Counter

from trainables.runtime.trial_config import finetune_settings, with_less_memory
from trainables.store.records import CellRecord, History, Outcome, Trial


class RetryPolicy:
    """Counts failures, and gives a trial that ran out of memory settings that need less.

    Its micro-batch is halved down to one row, and then its activations are checkpointed. Until
    then, running out of memory is not counted. Bad input and mistakes in code are never retried.
    The counts last for one run of the driver, so resuming gives every trial new attempts.
    """

    def __init__(self) -> None:
        self._failures: Counter[tuple[str, int]] = Counter()
        self._halvings: Counter[str] = Counter()
        self._last_halvings: dict[str, int] = {}

    def halvings_for(self, trial: Trial) -> int:
        """How often to halve the next attempt's micro-batch. A cell's trials share the count."""
        self._last_halvings[trial.id] = self._halvings[_memory_group(trial)]
        return self._last_halvings[trial.id]

    def should_retry(self, cell: CellRecord, history: History, outcome: Outcome) -> bool:
        trial = history.trial
        if outcome.cause in ("bad_input", "code"):
            return False
        if outcome.cause == "memory":
            tried, group = self._last_halvings[trial.id], _memory_group(trial)
            self._halvings[group] = max(self._halvings[group], tried + 1)
            settings = finetune_settings(cell.settings) if trial.role else cell.settings
            train = with_less_memory(settings.train, tried)
            can_save = train.micro_rows > 1 or not train.gradient_checkpointing
            if can_save and trial.stage != "reference":
                return True
        # Counted for each step, so that a trial that advances survives any number of pre-emptions.
        self._failures[trial.id, history.done] += 1
        task_retries = cell.settings.tasks[trial.task].retries if trial.task else None
        allowed = cell.settings.train.retries if task_retries is None else task_retries
        return self._failures[trial.id, history.done] <= allowed


def _memory_group(trial: Trial) -> str:
    return trial.cell if trial.runs_method else trial.id
