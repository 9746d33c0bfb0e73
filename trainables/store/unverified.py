"""Per-example scores of formats 1 and 2, which have no checksum."""

import math
from collections.abc import Mapping

from trainables.store.damage import damaged
from trainables.store.files import Files
from trainables.store.records import Step
from trainables.store.trial_folder import TrialFolder


def check_rows_give(
    files: Files, trial: TrialFolder, step: Step, metrics: Mapping[str, float]
) -> None:
    """Refuse a step's rows if `metrics`, made of them anew, are not the stored ones.

    A file that was cut at the end of a line shows in no other way.
    """
    for name, stored in (step.metrics or {}).items():
        if not math.isclose(metrics.get(name, math.nan), stored, rel_tol=1e-6, abs_tol=1e-9):
            problem = f"does not give the {name} that was stored with it"
            raise damaged(files, trial.path(str(step.examples)), problem)
