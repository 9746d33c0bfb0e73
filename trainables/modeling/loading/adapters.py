"""Finding a saved LoRA adapter, and the model that it belongs on. No torch."""

import json
from collections.abc import Iterable
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.schema.model import TINY_MODELS
from trainables.modeling.loading.export_record import TOKENIZER_CONFIG
from trainables.modeling.loading.model_files import (
    ADAPTER_CONFIG,
    CONFIG,
    model_file,
    model_json,
    not_found_error,
)
from trainables.modeling.loading.sources import folder_digest, locate_model
from trainables.store.hashing import digest
from trainables.store.records import ModelSource

ADAPTER_WEIGHTS = "adapter_model.safetensors"
BASE_FOLDER = "base"
"""The folder, within an exported adapter's, for a copy of Original."""
_ORIGINAL = "original.json"
_ADAPTER_FILES = [ADAPTER_WEIGHTS, "*.json", "*.jinja", "*.model", "*.txt", f"{BASE_FOLDER}/*"]


class AdapterSource(ModelSource):
    """An adapter on its base. The name is the adapter's, and the digest covers both."""

    adapter: ModelSource
    base: ModelSource
    merged: bool = False
    """Whether it loads merged into one ordinary model."""


def is_adapter(name: str) -> bool:
    if name in TINY_MODELS:
        return False
    return not model_file(name, None, CONFIG) and bool(model_file(name, None, ADAPTER_CONFIG))


def record_original(folder: Path, digests: Iterable[str]) -> None:
    """Note, in an adapter's folder, the digests of Original and of any copy of it."""
    (folder / _ORIGINAL).write_text(json.dumps({"digests": list(digests)}, indent=1))


def locate_adapter(name: str, original: str | None = None) -> AdapterSource:
    """Pin an adapter and its base model.

    The base is looked for in `original`, in the adapter's own copy, and under the name in its
    configuration. For an export, it must have the hash of the model that it was trained on.
    """
    adapter = _locate_adapter_files(name)
    config = model_json(adapter.name, None, ADAPTER_CONFIG)
    # These variants change more than layers, or make peft import a module that they name.
    is_other = config.get("alora_invocation_tokens") or config.get("megatron_config")
    if config.get("peft_type") != "LORA" or is_other:
        raise BadInput(
            f"{name} is not a plain LoRA adapter; merge it with peft, and name the result"
        )
    if not model_file(adapter.name, None, ADAPTER_WEIGHTS):
        raise BadInput(f"{name} has no {ADAPTER_WEIGHTS}; name a folder made by save_pretrained")
    wanted = model_json(adapter.name, None, _ORIGINAL).get("digests")
    declared, bundled = config.get("base_model_name_or_path"), Path(adapter.name, BASE_FOLDER)
    names = [original if wanted else None, str(bundled) if bundled.is_dir() else None, declared]
    problems = []
    for model in dict.fromkeys(filter(None, names)):
        if Path(model).is_absolute() and not Path(model).is_dir():
            problems.append(f"{model} is not there")
            continue
        try:
            base = locate_model(model, config.get("revision") if model == declared else None)
        except BadInput as error:
            problems.append(str(error))
            continue
        if not wanted or base.digest in wanted:
            both = digest(adapter.digest, base.digest)
            return AdapterSource(name=name, digest=both, adapter=adapter, base=base)
        problems.append(f"{model} has other files than that model had")
    advice = (
        "Give it with --original MODEL, or export again with --merge or --with-original"
        if wanted
        else f"Name it as base_model_name_or_path in the adapter's {ADAPTER_CONFIG}"
    )
    raise BadInput(
        f"{name} is an adapter, and the model that it was trained on cannot be found "
        f"({'; '.join(problems) or 'it names none'}). {advice}"
    )


def locate_tokenizer(name: str) -> ModelSource:
    """Where the tokenizer of a whole model or of an adapter is."""
    if not is_adapter(name):
        return locate_model(name)
    has_tokenizer = model_file(name, None, TOKENIZER_CONFIG)
    return _locate_adapter_files(name) if has_tokenizer else locate_adapter(name).base


def _locate_adapter_files(name: str) -> ModelSource:
    """An adapter's own files, in a local folder."""
    if not Path(name).is_dir():
        from huggingface_hub import snapshot_download

        try:
            name = snapshot_download(name, allow_patterns=_ADAPTER_FILES)
        except (OSError, ValueError) as error:
            raise not_found_error(name, error) from error
    return ModelSource(name=name, digest=folder_digest(name))
