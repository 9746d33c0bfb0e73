"""Brief copies of ended trials, many to a file, so that `sweep status` need not read each record.

They are a cache: every driver writes them anew, and a reader passes over one that is damaged.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Self

from trainables.store import layout
from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CorruptFile
from trainables.store.files.base import Files
from trainables.store.records import History, Outcome, Record, Step, Trial

TRIALS_PER_FILE = 32


class Summary(Record):
    """What decides an ended trial's place in its cell."""

    trial: Trial
    attempts: int
    outcome: Outcome | None
    weights_dropped: bool
    steps: list[tuple[float, float, dict[str, float] | None]]
    """Each step's `lr_sum`, `final_lr_sum` and some of its metrics."""

    @classmethod
    def of(cls, history: History, keys: Collection[str]) -> Self:
        steps = [
            (
                s.lr_sum,
                s.final_lr_sum,
                s.metrics and {k: s.metrics[k] for k in s.metrics if k in keys},
            )
            for s in history.steps
        ]
        same = ("trial", "attempts", "outcome", "weights_dropped")
        return cls.model_validate(
            {name: getattr(history, name) for name in same} | {"steps": steps}
        )

    def history(self) -> History:
        end = len(self.steps) if self.outcome and self.outcome.state == "completed" else None
        steps = tuple(
            Step(done=done, lr_sum=lr_sum, final_lr_sum=final, metrics=metrics, last=done == end)
            for done, (lr_sum, final, metrics) in enumerate(self.steps, 1)
        )
        dropped = self.weights_dropped
        return History(self.trial, self.attempts, steps, self.outcome, weights_dropped=dropped)


class SummaryFile(Record):
    trials: tuple[Summary, ...]


class SummaryWriter:
    """The driver's side. It must `forget` a trial before it changes any of that trial's records."""

    def __init__(self, files: Files) -> None:
        clear_summaries(files)
        self._files = files
        self._batches: list[dict[str, Summary]] = [{}]
        """The last is not written until it is full."""
        self._batch_of: dict[str, int] = {}

    def add(self, history: History, metrics: Collection[str]) -> None:
        self.forget(name := history.trial.id)
        self._batch_of[name] = number = len(self._batches) - 1
        self._batches[number][name] = Summary.of(history, metrics)
        if len(self._batches[number]) == TRIALS_PER_FILE:
            self._write(number)
            self._batches.append({})

    def forget(self, trial_id: str) -> None:
        if (number := self._batch_of.pop(trial_id, None)) is not None:
            del self._batches[number][trial_id]
            if number < len(self._batches) - 1:
                self._write(number)

    def _write(self, number: int) -> None:
        record = SummaryFile(trials=tuple(self._batches[number].values()))
        write_record(self._files, _path(number), record)


def read_summaries(files: Files) -> dict[str, History]:
    histories = {}
    for path in _paths(files):
        with suppress(CorruptFile):
            for summary in read_record(files, path, SummaryFile).trials:
                histories[summary.trial.id] = summary.history()
    return histories


def clear_summaries(files: Files) -> None:
    files.discard(_paths(files))


def _paths(files: Files) -> list[str]:
    return list(map(_path, layout.record_numbers(layout.SUMMARIES, files.names(layout.SUMMARIES))))


def _path(number: int) -> str:
    return f"{layout.SUMMARIES}/{number:06}.json"
