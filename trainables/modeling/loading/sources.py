"""Where a model's files are, pinned to their content. No torch."""

import time
from collections.abc import Iterable
from pathlib import Path

from search_spaces.errors import BadInput, ChangedInput
from search_spaces.schema.model import TINY_MODELS
from trainables.modeling.loading.model_files import (
    ADAPTER_CONFIG,
    CONFIG,
    check_plain_weights,
    model_file,
    model_json,
    not_found_error,
)
from trainables.store.hashing import files_digest
from trainables.store.records import ModelSource

_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")
# What tokenizers read in a folder that has no tokenizer.json.
_VOCABULARIES = ("tokenizer.model.*", "*.tiktoken", "*.tokenizer", "*.spm", "*.codes")
# A file this young could be written again within the same tick of its file system's clock.
_SETTLED_SECONDS = 2

_digests: dict[frozenset[tuple[Path, int, int, int]], str] = {}


def locate_model(name: str, revision: str | None = None) -> ModelSource:
    """Pin a whole model: a folder by its files' hash, or a hub id by its commit."""
    if name in TINY_MODELS:
        return ModelSource(name=name, digest=name)
    if Path(name).is_dir():
        _check_folder(name)
        return ModelSource(name=name, digest=folder_digest(name))
    try:
        commit = _hub_commit(name, revision)
    except BadInput:
        if model_file(name, None, ADAPTER_CONFIG):
            raise _adapter_error(name) from None
        raise
    check_plain_weights(name, commit)
    return ModelSource(name=name, revision=commit, digest=commit)


def _hub_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, CONFIG, revision=revision)).parent.name
    except (OSError, ValueError) as error:
        raise not_found_error(name, error) from error


def check_unchanged(source: ModelSource) -> None:
    """Refuse a local folder that does not have the content which `source` was pinned to.

    A hub commit cannot change, the run folder checks the models that it built, and a source whose
    digest is its name is pinned to nothing.
    """
    if source.revision or source.built_by or source.digest == source.name:
        return
    if not Path(source.name).is_dir():
        raise ChangedInput(f"the model {source.name} is missing; put it back there")
    if source.digest != folder_digest(source.name) and not is_partly_pinned(source):
        raise ChangedInput(
            f"the model {source.name} has changed since the sweep began; put its files back as "
            "they were, and remove any that were added"
        )


def is_partly_pinned(source: ModelSource) -> bool:
    """Whether its digest is of formats 1 and 2, and leaves out files that decide its scores."""
    usual = _digest(_usual_files(Path(source.name)))
    return source.digest == usual and usual != folder_digest(source.name)


def folder_digest(name: str) -> str:
    """A hash of every file that decides what the folder's model and tokenizer compute."""
    folder = Path(name)
    files = _usual_files(folder)
    others = ["additional_chat_templates/default.jinja"]
    others += filter(None, [model_json(name, None, CONFIG).get("transformers_weights")])
    for index in (*(path.name for path in files), *others):
        if index.endswith(".index.json"):
            others += model_json(name, None, index).get("weight_map", {}).values()
    files |= {folder / file for file in set(others) if (folder / file).is_file()}
    if not (folder / "tokenizer.json").exists():
        files |= {path for pattern in _VOCABULARIES for path in folder.glob(pattern)}
    return _digest(files)


def _usual_files(folder: Path) -> set[Path]:
    return {path for path in folder.iterdir() if path.suffix in _MODEL_FILES and not path.is_dir()}


def _digest(files: Iterable[Path]) -> str:
    """Reads the files again only if their sizes or times have changed."""
    try:
        stats = {path.absolute(): path.stat() for path in sorted(files)}
        key = frozenset((p, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats.items())
        settled = all(abs(time.time() - s.st_ctime) > _SETTLED_SECONDS for s in stats.values())
        result = _digests.get(key) or files_digest(stats)
    except OSError as error:
        raise BadInput(f"{error.filename} cannot be read ({error.strerror})") from None
    if settled:
        _digests[key] = result
    return result


def _check_folder(name: str) -> None:
    files = _usual_files(Path(name))
    names = {path.name for path in files}
    has_weights = any(
        path.suffix in (".safetensors", ".bin") and not path.name.startswith("adapter_")
        for path in files
    )
    if not has_weights and any(Path(name).glob("*.gguf")):
        raise BadInput(
            f"{name} holds quantised weights (GGUF); name the checkpoint that it was made from"
        )
    if ADAPTER_CONFIG in names and not (has_weights and CONFIG in names):
        raise _adapter_error(name)
    if CONFIG not in names:
        raise BadInput(f"{name} has no config.json; name a folder made by save_pretrained")
    if not has_weights:
        raise BadInput(f"{name} holds no weights; name a folder made by save_pretrained")
    check_plain_weights(name, None)


def _adapter_error(name: str) -> BadInput:
    return BadInput(
        f"{name} is an adapter, and a whole model is needed here; merge it first, "
        "as `sweep export --merge` does"
    )
