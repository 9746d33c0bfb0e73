"""The trials that prepare and score a cell's Original and Retrain."""

from dataclasses import dataclass
from functools import partial

from sweep_service.scheduling.selection import names_metrics
from trainables.store.records import CellRecord, Trial


@dataclass(frozen=True)
class ReferenceTrial:
    """A trial that fine-tunes or scores Original or Retrain, with what it waits for."""

    trial: Trial
    after: tuple[str, ...]
    """The trials that must have completed first."""


def reference_trials(cell: CellRecord) -> list[ReferenceTrial]:
    """Cells that share a model and its scoring get the same trial ids, so the work is done once."""
    trials, recipe = [], cell.settings.model.finetune
    for role, reference in sorted(cell.references.items()):
        after = [cell.reference_trial] if cell.reference_trial and role != cell.against else []
        new_trial = partial(Trial, cell=cell.id, role=role)
        if built_by := reference.model.built_by:
            build = new_trial(id=built_by, stage="finetune", total=recipe.epochs, lr=recipe.lr)
            trials.append(ReferenceTrial(build, ()))
            after.append(built_by)
        score = new_trial(id=reference.scored_by, stage="reference", total=1)
        trials.append(ReferenceTrial(score, tuple(after)))
    return trials


def prerequisites(cell: CellRecord) -> tuple[str, ...]:
    """What a cell's own trials wait for: Original, and the scores they are measured against."""
    original = cell.references["original"]
    needed = (
        cell.reference_trial,
        original.model.built_by,
        names_metrics(cell) and original.scored_by,
    )
    return tuple(str(name) for name in needed if name)
