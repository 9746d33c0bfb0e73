"""A cell of a folder that was scored under an earlier version, as the checks see it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainables.interfaces import Benchmark, Example, ExampleScores
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, ModelSource


@dataclass(frozen=True)
class StoredCell:
    """What a check is given of one cell.

    A check is a module's `find_change(stored)`. It returns how today's scoring would change the
    cell's results, or None if it would not. It may load tokenizers and configurations, but no
    weights. When in doubt, it reports a change. Its answer is shown to the user, as in "texts of
    over 512 tokens were cut", and quotes no row.
    """

    folder: RunFolder
    cell: CellRecord
    benchmark: Benchmark
    """With the rows as they are read today."""
    models: tuple[ModelSource, ...]
    """Original and Retrain, each as its base if the sweep fine-tuned it."""
    histories: tuple[History, ...]
    """Those of the cell's trials, its reference models, and the tasks on either."""

    def examples(self) -> Iterator[ExampleScores]:
        """Every per-example score that the folder holds of these trials, at every step."""
        for history in self.histories:
            trial = self.folder.trial(history.trial.id)
            for step in history.steps:
                if step.examples and self.folder.files.exists(trial.path(step.examples)):
                    yield from trial.examples(step)

    def training_rows(self) -> Iterator[Example]:
        """The rows that the cell's method and its fine-tunes of reference models train on."""
        for episode in self.benchmark.episodes():
            yield from (*episode.learn, *episode.forget, *episode.retain)
        for role, reference in self.cell.references.items():
            yield from self.benchmark.reference_rows(role) if reference.model.built_by else ()
