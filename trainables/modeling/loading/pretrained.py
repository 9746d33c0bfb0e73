"""Loading a model and its tokenizer: whole, as they were pinned, and with none of their code."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from search_spaces.errors import BadInput
from search_spaces.schema.model import TINY_MODELS
from trainables.modeling.loading.adapters import ADAPTER_WEIGHTS, AdapterSource
from trainables.modeling.loading.export_record import TOKENIZER_CONFIG, detach_record
from trainables.modeling.loading.merging import merge_adapter
from trainables.modeling.loading.model_files import (
    adapter_beside_weights,
    check_plain_weights,
    model_json,
)
from trainables.modeling.loading.published_tokenizers import tokenizer_source
from trainables.modeling.loading.sources import check_unchanged
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.store.records import ModelSource

CPU = torch.device("cpu")


def load_tokenizer(source: ModelSource) -> Any:
    if source.name in TINY_MODELS:
        return tiny_tokenizer(source.name)
    if isinstance(source, AdapterSource):
        has_tokenizer = Path(source.adapter.name, TOKENIZER_CONFIG).is_file()
        return load_tokenizer(source.adapter if has_tokenizer else source.base)
    source = tokenizer_source(source)
    with _safe_loading(source) as options:
        tokenizer = AutoTokenizer.from_pretrained(source.name, **options)
    detach_record(tokenizer)
    return tokenizer


def load_module(source: ModelSource, device: torch.device = CPU) -> Any:
    """The model in float32, with dropout off: dropout would tie results to the batching.

    Its tensors go to `device` one by one, so a GPU's rank never holds it in host memory.
    """
    if source.name in TINY_MODELS:
        return tiny_model(source.name).to(device).eval()
    if isinstance(source, AdapterSource):
        adapted = _load_adapter(load_module(source.base, device), source.adapter)
        return (merge_adapter(adapted) if source.merged else adapted.get_base_model()).eval()
    return load_pretrained(AutoModelForCausalLM, source, device=device)


def load_pretrained(
    auto_class: Any, source: ModelSource, unused: tuple[str, ...] = (), device: torch.device = CPU
) -> Any:
    """Load a model in float32, and refuse it if any weight is missing, misshapen or left over.

    transformers only warns of those. Weights whose names start with `unused` may be missing.
    """
    with _safe_loading(source) as options:
        check_plain_weights(source.name, source.revision)
        try:
            module, info = auto_class.from_pretrained(
                source.name,
                dtype=torch.float32,
                device_map={"": device},
                weights_only=True,
                ignore_mismatched_sizes=True,  # So that they are reported, and refused by name.
                output_loading_info=True,
                **options,
            )
        except UnpicklingError:
            raise BadInput(
                f"the weights of {source.name} are damaged, or a pickle that holds code, which is "
                "never run; use a copy in safetensors"
            ) from None
        except (FileNotFoundError, SafetensorError) as error:
            raise BadInput(f"{source.name} has a missing or damaged file: {error}") from None
        # Weights that stayed mapped from their file would follow later edits of it.
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.data = tensor.data.to(device, copy=tensor.is_cpu)
    if getattr(module, "peft_config", None):
        raise adapter_beside_weights(source.name)
    _check_weights(source.name, module, info, unused)
    return module.eval()


def load_meta_model(source: ModelSource) -> Any:
    """The model's modules and shapes, without its weights."""
    if source.name in TINY_MODELS:
        return tiny_model(source.name)
    if isinstance(source, AdapterSource):
        return load_meta_model(source.base)
    with _safe_loading(source) as options:
        check_plain_weights(source.name, source.revision)
        config = AutoConfig.from_pretrained(source.name, **options)
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=False)


def load_end_tokens(source: ModelSource) -> list[int]:
    """The `eos_token_id` of the generation configuration that the loaded model would have."""
    source = source.base if isinstance(source, AdapterSource) else source
    is_tiny = source.name in TINY_MODELS
    config = {} if is_tiny else model_json(source.name, source.revision, "generation_config.json")
    ends = (config or load_meta_model(source).generation_config.to_dict()).get("eos_token_id")
    return [ends] if isinstance(ends, int) else ends or []


def _load_adapter(module: Any, adapter: ModelSource) -> Any:
    """peft's own loading only warns of missing weights, and leaves them at their first values."""
    import peft  # Takes seconds, which most commands need not pay.

    name = adapter.name
    with _safe_loading(adapter):
        try:
            weights = load_file(Path(name, ADAPTER_WEIGHTS))
            config = peft.LoraConfig.from_pretrained(name)
            config.base_model_name_or_path = module.name_or_path or None
            adapted = peft.get_peft_model(module, config)
            wanted = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
            if missing := sorted(wanted.keys() - weights.keys()):
                raise ValueError(f"it lacks {missing[0]}")
            if unknown := peft.set_peft_model_state_dict(adapted, weights).unexpected_keys:
                raise ValueError(f"the model has no place for {unknown[0]}")
        except (SafetensorError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise BadInput(
                f"the adapter {name} is damaged or does not fit its base ({cause}); export it again"
            ) from None
    return adapted


@contextmanager
def _safe_loading(source: ModelSource) -> Iterator[dict[str, Any]]:
    """Yield options for `from_pretrained` that never run the model's own code.

    A local folder is checked against its hash before and after it is read.
    """
    check_unchanged(source)
    try:
        yield {"revision": source.revision, "trust_remote_code": False}
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise BadInput(
            f"{source.name} needs code of its own (`auto_map` in its configuration), which is "
            "never run; use a model that transformers supports by itself"
        ) from None
    check_unchanged(source)


def _check_weights(name: str, module: Any, info: dict[str, Any], unused: tuple[str, ...]) -> None:
    if missing := sorted(key for key in info["missing_keys"] if not key.startswith(unused)):
        raise BadInput(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "which would be scored at random values"
        )
    for key, stored, wanted in sorted(info["mismatched_keys"]):
        raise BadInput(
            f"{name} stores {key} in the shape {list(stored)}, but its config.json asks for "
            f"{list(wanted)}; use the config.json that was saved with these weights"
        )
    if dropped := sorted(key for key in info["unexpected_keys"] if _is_dropped(module, key)):
        raise BadInput(
            f"{name} has {len(dropped)} weights that its config.json leaves no place for, such as "
            f"{dropped[0]}; use the config.json that was saved with these weights"
        )


def _is_dropped(module: Any, key: str) -> bool:
    """Whether a stored tensor that was not loaded belongs to this model's own computation.

    A linear layer's bias or scale does, and so does a block past the last. Another head, a vision
    tower, a block that drafts further tokens and an old attention mask do not.
    """
    parts = key.split(".")
    owners = {".".join(parts[:end]) for end in range(1, len(parts))}
    if any(isinstance(part, torch.nn.Linear) for n, part in module.named_modules() if n in owners):
        return True
    drafts = getattr(module.config, "num_nextn_predict_layers", 0)
    return not drafts and re.sub(r"\.\d+\.", ".0.", key, count=1) in dict(module.named_parameters())
