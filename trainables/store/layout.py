"""The names that the product writes in a run folder. Any other is a user's, and is left alone."""

import re

MANIFEST, SWEEP_FILE, BUNDLE = "manifest.json", "sweep.yaml", "carried.zip"
TRIALS, TRIAL_INDEX, CACHE, LEASES = "trials", "trial-index", "cache", "leases"
PROGRESS, CANCELLED = "progress.json", "cancelled"
INPUTS = ".running-inputs"
SUMMARIES = f"{TRIAL_INDEX}/summaries"

DRAFT = re.compile(r"\.[0-9a-f]{32}")
"""A file or folder that is being written."""

# A number is zero-padded to one width, and never starts with a zero beyond it.
_FOUR, _SIX = r"(?:[0-9]{4}|[1-9][0-9]{4,})", r"(?:[0-9]{6}|[1-9][0-9]{6,})"
_NUMBERED = dict.fromkeys(("attempts", "outcomes"), re.compile(rf"{_FOUR}\.json"))
_NUMBERED |= dict.fromkeys(("steps", "commits", LEASES, SUMMARIES), re.compile(rf"{_SIX}\.json"))

# Within a trial's folder.
WEIGHTS = re.compile(r"weights\.safetensors")
SNAPSHOT = re.compile(rf"snapshots/{_SIX}\.safetensors")
COMMIT = re.compile(rf"commits/{_SIX}\.json")
CHECKPOINT_FILE = re.compile(
    rf"checkpoints/{_SIX}-[0-9]+/(?:weights(?:[1-9][0-9]*)?\.safetensors|rank[0-9]+\.pt)"
)

# Within the cache: a value, the lock of whoever computes it, or a mark that it may be shared.
CACHE_FILE = re.compile(
    r"[0-9a-f]{20}\.safetensors|\.[0-9a-f]{20}\.(?:safetensors\.lock|[0-9a-f]{20})"
)


def record_numbers(folder: str, names: list[str]) -> list[int]:
    """The sorted numbers of the records among the `names` in a `folder` such as `steps`."""
    return sorted(int(name[:-5]) for name in names if _NUMBERED[folder].fullmatch(name))


def index_entry_path(trial_id: str) -> str:
    return f"{TRIAL_INDEX}/{trial_id}.json"


def model_checksums_path(trial_id: str) -> str:
    """Outside the trial's folder, so that a model which is built again can be compared."""
    return f"{TRIAL_INDEX}/models/{trial_id}.json"
