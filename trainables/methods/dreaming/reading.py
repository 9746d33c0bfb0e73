"""Reading rows into memory levels with `Sleep`, as `method.wake` says."""

import math
from collections.abc import Sequence
from dataclasses import replace

from search_spaces.errors import BadInput
from search_spaces.schema.methods.dreaming.full_sleep import FullSleepSettings
from trainables.interfaces import Episode, Example
from trainables.method import Advance, Context
from trainables.methods.dreaming.adapter_training import with_training
from trainables.methods.sleep.sleep import Sleep


def waking_sleep(context: Context, settings: FullSleepSettings) -> Sleep:
    """An empty memory on the model. Close it to take it off again."""
    wake = settings.wake
    waking = with_training(context, context.lr * wake.lr_scale, wake.epochs, wake.batch_size)
    # Its steps are a part of a round, which `sweep try --steps` cannot end half way.
    return Sleep(replace(waking, report_step=lambda _: True), **settings.memory.arguments)


def read(sleep: Sleep, rows: Sequence[Example], epochs: int) -> Advance:
    """Learn the rows as one of Sleep's episodes. Returns what its last epoch logged."""
    context = sleep.context
    sleep.context = with_training(context, context.lr, epochs, context.train.batch_size)
    sleep.begin(Episode(learn=tuple(rows)))
    return [sleep.advance() for _ in range(epochs)][-1]


def read_task(sleep: Sleep, rows: Sequence[Example], settings: FullSleepSettings) -> None:
    """Read the rows, and review them until each level but the slowest was consolidated again.

    A row prompts consolidation only once it is learned, so only the review is prompted by them.
    """
    wake = settings.wake
    read(sleep, rows, wake.epochs)
    if wake.review and (consolidated := settings.memory.active_intervals[:-1]):
        read(sleep, rows, math.ceil(consolidated[-1] / math.ceil(len(rows) / wake.batch_size)))


def check_batches(settings: FullSleepSettings, name: str, rows: int, level: int) -> None:
    """Refuse rows that are read before `level`, counted from 0, is first updated."""
    needed, wake = settings.memory.active_intervals[level], settings.wake
    if (batches := math.ceil(rows / wake.batch_size) * wake.epochs) < needed:
        raise BadInput(
            f"{name} is read in {batches} batches, but a memory level learns nothing before batch "
            f"{needed}; raise method.wake.epochs, or shorten method.memory.intervals"
        )
