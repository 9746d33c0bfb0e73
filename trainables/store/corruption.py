"""The error for a corrupt file, which names the file and says what to do."""

import shlex

from search_spaces.errors import ChangedInput
from trainables.store.files.base import Files
from trainables.store.layout import TRIALS, model_checksums_path

MISSING, CHANGED = "is missing", "is not as it was written"
START_OVER = "run the sweep again with another --out"


class CorruptFile(ChangedInput):
    """A file of a run folder is missing, or is not as it was written."""


def corrupt_file(files: Files, path: str, problem: str, remedy: str | None = None) -> CorruptFile:
    """Build the error. `remedy` is what to do without a backup.

    For a trial's file, it defaults to the steps that repeat the trial.
    """
    remedy = remedy or _remedy(files, path)
    return CorruptFile(f"{files.full_path(path)} {problem}. Restore it from a backup; or {remedy}")


def resume_command(files: Files) -> str:
    return f"`sweep resume {shlex.quote(files.url)}`"


def _remedy(files: Files, path: str) -> str:
    if not path.startswith(f"{TRIALS}/"):
        return START_OVER
    trial_id = path.split("/")[1]
    root = f"{TRIALS}/{trial_id}"
    repeat = f"run {resume_command(files)}, which repeats that trial"
    if files.exists(root):
        repeat = f"move {files.full_path(root)} elsewhere and {repeat}"
    # Other trials have started from a model that the sweep built, so no other will do.
    if files.exists(model_checksums_path(trial_id)):
        return f"{repeat} and goes on if the same model comes out; or {START_OVER}"
    return START_OVER if files.exists(f"{root}/model") else repeat
