"""Finding a saved LoRA adapter, and the model that it belongs on. No torch."""

import json
from collections.abc import Iterable
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.model import TINY_RANDOM
from trainables.modeling.export_record import TOKENIZER_CONFIG
from trainables.modeling.model_files import (
    ADAPTER_CONFIG,
    CONFIG,
    model_file,
    model_json,
    not_found,
)
from trainables.modeling.sources import folder_digest, locate
from trainables.store.hashing import digest
from trainables.store.records import Source

ADAPTER_WEIGHTS = "adapter_model.safetensors"
BASE = "base"
"""The folder, within an exported adapter's, for a copy of Original."""
_ORIGINAL = "original.json"
_ADAPTER_FILES = [ADAPTER_WEIGHTS, "*.json", "*.jinja", "*.model", "*.txt", f"{BASE}/*"]


class AdaptedSource(Source):
    """An adapter on its base. The name is the adapter's, and the digest covers both."""

    adapter: Source
    base: Source
    merged: bool = False
    """Whether it loads as one ordinary model, which rounds otherwise under bf16."""


def is_adapter(name: str) -> bool:
    if name == TINY_RANDOM:
        return False
    return not model_file(name, None, CONFIG) and bool(model_file(name, None, ADAPTER_CONFIG))


def record_original(folder: Path, digests: Iterable[str]) -> None:
    """Note, in an adapter's folder, the digests of Original and of any copy of it."""
    (folder / _ORIGINAL).write_text(json.dumps({"digests": list(digests)}, indent=1))


def locate_adapted(name: str, original: str | None = None) -> AdaptedSource:
    """Pin an adapter and its base: `original`, its own copy, or the model that it names.

    For an export, the first of these that has the hash of the model which it was trained on.
    """
    adapter = _pinned(name)
    config = model_json(adapter.name, None, ADAPTER_CONFIG)
    # The others change more than layers, or have peft import a module that they name.
    is_other = config.get("alora_invocation_tokens") or config.get("megatron_config")
    if config.get("peft_type") != "LORA" or is_other:
        raise BadInput(
            f"{name} is not a plain LoRA adapter; merge it with peft, and name the result"
        )
    if not model_file(adapter.name, None, ADAPTER_WEIGHTS):
        raise BadInput(f"{name} has no {ADAPTER_WEIGHTS}; name a folder made by save_pretrained")
    wanted = model_json(adapter.name, None, _ORIGINAL).get("digests")
    named, copy = config.get("base_model_name_or_path"), Path(adapter.name, BASE)
    places = [original if wanted else None, str(copy) if copy.is_dir() else None, named]
    problems = []
    for place in dict.fromkeys(filter(None, places)):
        if Path(place).is_absolute() and not Path(place).is_dir():
            problems.append(f"{place} is not there")
            continue
        try:
            base = locate(place, config.get("revision") if place == named else None)
        except BadInput as error:
            problems.append(str(error))
            continue
        if not wanted or base.digest in wanted:
            both = digest(adapter.digest, base.digest)
            return AdaptedSource(name=name, digest=both, adapter=adapter, base=base)
        problems.append(f"{place} has other files than that model had")
    advice = (
        "Give it with --original MODEL, or export again with --merge or --with-original"
        if wanted
        else f"Name it as base_model_name_or_path in the adapter's {ADAPTER_CONFIG}"
    )
    raise BadInput(
        f"{name} is an adapter, and the model that it was trained on cannot be found "
        f"({'; '.join(problems) or 'it names none'}). {advice}"
    )


def locate_tokenizer(name: str) -> Source:
    """Where the tokenizer of a whole model or of an adapter is."""
    if not is_adapter(name):
        return locate(name)
    return _pinned(name) if model_file(name, None, TOKENIZER_CONFIG) else locate_adapted(name).base


def _pinned(name: str) -> Source:
    """An adapter's own files, in a local folder."""
    if not Path(name).is_dir():
        from huggingface_hub import snapshot_download

        try:
            name = snapshot_download(name, allow_patterns=_ADAPTER_FILES)
        except (OSError, ValueError) as error:
            raise not_found(name, error) from error
    return Source(name=name, digest=folder_digest(name))
