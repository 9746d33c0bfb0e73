"""Per-example scores of formats 1 and 2, which have no checksum."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from trainables.store.damage import damaged
from trainables.store.folder import RunFolder

Rows = list[dict[str, Any]]


def final_examples(
    folder: RunFolder,
    trial_id: str,
    aggregate: Callable[[Rows, Rows | None], Mapping[str, float]],
    against: str | None,
) -> Rows:
    """A trial's last rows. Without a checksum, they must give the metrics stored with them.

    A file that was cut at the end of a line shows in no other way. `against` is the trial whose
    rows its own were measured against, which may be itself.
    """
    trial = folder.trial(trial_id)
    step = trial.history().steps[-1]
    rows = trial.examples(step)
    if step.examples_checksum:
        return rows
    reference = rows if against else None
    if against and against != trial_id:
        reference = final_examples(folder, against, aggregate, against)
    try:
        metrics = aggregate(rows, reference)
    except (LookupError, ValueError, ArithmeticError):  # A whole split is gone.
        metrics = {}
    for name, stored in (step.metrics or {}).items():
        if not math.isclose(metrics.get(name, math.nan), stored, rel_tol=1e-6, abs_tol=1e-9):
            problem = f"does not give the {name} that was stored with it"
            raise damaged(folder.files, trial.path(str(step.examples)), problem)
    return rows
