"""Refusing a damaged file, with its name and the way out."""

import shlex

from search_spaces.errors import ChangedInput
from trainables.store.files import Files
from trainables.store.layout import TRIALS, model_checksums

MISSING, CHANGED = "is missing", "is not as it was written"
START_OVER = "run the sweep again with another --out"


class Damaged(ChangedInput):
    """A file of a run folder is missing, or is not as it was written."""


def damaged(files: Files, path: str, problem: str, way_out: str | None = None) -> Damaged:
    """`way_out` is what to do without a backup; for a trial's file, it follows from the trial."""
    way_out = way_out or _way_out(files, path)
    return Damaged(f"{files.full(path)} {problem}. Restore it from a backup; or {way_out}")


def resume_command(files: Files) -> str:
    return f"`sweep resume {shlex.quote(files.url)}`"


def _way_out(files: Files, path: str) -> str:
    if not path.startswith(f"{TRIALS}/"):
        return START_OVER
    trial_id = path.split("/")[1]
    root = f"{TRIALS}/{trial_id}"
    repeat = f"run {resume_command(files)}, which repeats that trial"
    if files.exists(root):
        repeat = f"move {files.full(root)} elsewhere and {repeat}"
    # Other trials have started from a model that the sweep built, so no other will do.
    if files.exists(model_checksums(trial_id)):
        return f"{repeat} and goes on if the same model comes out; or {START_OVER}"
    return START_OVER if files.exists(f"{root}/model") else repeat
