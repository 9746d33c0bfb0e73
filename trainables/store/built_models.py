"""The checksums of an Original or Retrain that the sweep fine-tuned."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open

from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CHANGED, MISSING, START_OVER, corrupt_file
from trainables.store.files.base import Files
from trainables.store.hashing import file_checksum
from trainables.store.layout import model_checksums_path
from trainables.store.records import BuiltModel, Trial

_SHARDS = "model.safetensors.index.json"
# What a model without checksums cannot do without.
_NEEDED = ("config.json", "tokenizer_config.json")
_USUAL = ("tokenizer.json", "generation_config.json", "chat_template.jinja")


def record_model(files: Files, path: str, draft: Path) -> None:
    """Store the checksums of `draft`, which is to become the model at `path`."""
    paths = {file.relative_to(draft).as_posix(): file for file in draft.rglob("*")}
    built = BuiltModel(files={k: file_checksum(v) for k, v in paths.items() if v.is_file()})
    _, trial_id, _ = path.split("/")
    record = model_checksums_path(trial_id)
    if read_record(files, f"trials/{trial_id}/trial.json", Trial).repeated:
        earlier = read_record(files, record, BuiltModel) if files.exists(record) else None
        if not earlier or _weights(earlier) != _weights(built):
            problem = "was lost, and came out otherwise than the model that the sweep has used"
            raise corrupt_file(files, path, problem, START_OVER)
    write_record(files, record, built)


@contextmanager
def fetch_built_model(files: Files, path: str) -> Iterator[Path]:
    """A local folder that holds the model at `path`, once every file of it is checked."""
    record = model_checksums_path(path.split("/")[1])
    with files.fetch(path) as local:
        if files.exists(record):
            wanted = read_record(files, record, BuiltModel).files
            bad = (k for k, v in wanted.items() if not _has_checksum(local / k, v))
        else:
            bad = (name for name in _unrecorded_files(local) if not _can_be_read(local / name))
        if name := next(bad, None):
            problem = CHANGED if (local / name).exists() else MISSING
            raise corrupt_file(files, f"{path}/{name}", problem)
        yield local


def _weights(model: BuiltModel) -> dict[str, str]:
    return {name: value for name, value in model.files.items() if name.endswith(".safetensors")}


def _has_checksum(file: Path, expected: str) -> bool:
    return file.is_file() and file_checksum(file) == expected


def _unrecorded_files(model: Path) -> Iterator[str]:
    yield from _NEEDED
    yield from (name for name in _USUAL if (model / name).exists())
    if not any(file.suffix == ".model" or "vocab" in file.name for file in model.iterdir()):
        yield "tokenizer.json"
    if (model / _SHARDS).exists():
        yield _SHARDS  # It is checked before it is read here.
        yield from sorted(set(json.loads((model / _SHARDS).read_bytes())["weight_map"].values()))
    else:
        yield "model.safetensors"


def _can_be_read(file: Path) -> bool:
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "numpy"):
                return True
        text = file.read_text("utf-8")
        return bool(json.loads(text) if file.suffix == ".json" else text and "\0" not in text)
    except (FileNotFoundError, ValueError, SafetensorError):
        return False
