"""A cell of a folder that was scored under version 1, as the checks of this package see it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainables.interfaces import Benchmark, ExampleScores
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Source


@dataclass(frozen=True)
class StoredCell:
    """A check takes one, and returns how the cell's results would change, or None if in no way.

    It may load tokenizers and configurations, but no weights. When in doubt, they change. Its
    answer is shown to the user, as in "texts of over 512 tokens were cut", and quotes no row.
    """

    folder: RunFolder
    cell: CellRecord
    benchmark: Benchmark
    """With the rows as they are read today."""
    models: tuple[Source, ...]
    """Original and Retrain, each as its base if the sweep fine-tuned it."""
    histories: tuple[History, ...]
    """Of the cell's own trials, its reference models, and the tasks on either."""

    def examples(self) -> Iterator[ExampleScores]:
        """Every per-example score that the folder holds of these trials, at every step."""
        for history in self.histories:
            own = self.folder.trial(history.trial.id)
            for step in history.steps:
                if step.examples and self.folder.files.exists(own.path(step.examples)):
                    yield from own.examples(step)
