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
from search_spaces.model import TINY_RANDOM
from trainables.modeling.adapters import ADAPTER_WEIGHTS, AdaptedSource
from trainables.modeling.export_record import TOKENIZER_CONFIG, detach_record
from trainables.modeling.merging import merged
from trainables.modeling.model_files import adapter_beside_weights, check_plain_weights, model_json
from trainables.modeling.sources import check_unchanged
from trainables.modeling.tiny import tiny_model, tiny_tokenizer
from trainables.store.records import Source


def load_tokenizer(source: Source) -> Any:
    if source.name == TINY_RANDOM:
        return tiny_tokenizer()
    if isinstance(source, AdaptedSource):
        has_one = Path(source.adapter.name, TOKENIZER_CONFIG).is_file()
        return load_tokenizer(source.adapter if has_one else source.base)
    with _reading(source) as options:
        tokenizer = AutoTokenizer.from_pretrained(source.name, **options)
    detach_record(tokenizer)
    return tokenizer


def load_module(source: Source) -> Any:
    """The model in float32, with dropout off: dropout would tie results to the batching."""
    if source.name == TINY_RANDOM:
        return tiny_model().eval()
    if isinstance(source, AdaptedSource):
        adapted = _with_saved_adapter(load_module(source.base), source.adapter)
        return (merged(adapted) if source.merged else adapted.get_base_model()).eval()
    return load_pretrained(AutoModelForCausalLM, source)


def load_pretrained(kind: Any, source: Source, unused: tuple[str, ...] = ()) -> Any:
    """Load with the auto class `kind`. Only weights whose names start with `unused` may lack."""
    with _reading(source) as options:
        check_plain_weights(source.name, source.revision)
        try:
            module, found = kind.from_pretrained(
                source.name,
                dtype=torch.float32,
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
            tensor.data = tensor.data.clone()
    if getattr(module, "peft_config", None):
        raise adapter_beside_weights(source.name)
    _check_weights(source.name, module, found, unused)
    return module.eval()


def load_outline(source: Source) -> Any:
    """The model's modules and shapes, without its weights."""
    if source.name == TINY_RANDOM:
        return tiny_model()
    if isinstance(source, AdaptedSource):
        return load_outline(source.base)
    with _reading(source) as options:
        check_plain_weights(source.name, source.revision)
        config = AutoConfig.from_pretrained(source.name, **options)
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config, trust_remote_code=False)


def load_end_tokens(source: Source) -> list[int]:
    """The `eos_token_id` of the generation configuration that the loaded model would have."""
    source = source.base if isinstance(source, AdaptedSource) else source
    is_tiny = source.name == TINY_RANDOM
    own = {} if is_tiny else model_json(source.name, source.revision, "generation_config.json")
    ends = own.get("eos_token_id") if own else load_outline(source).generation_config.eos_token_id
    return [ends] if isinstance(ends, int) else ends or []


def _with_saved_adapter(module: Any, adapter: Source) -> Any:
    """peft's own loading only warns of missing weights, and leaves them at their first values."""
    import peft  # Takes seconds, which most commands need not pay.

    name = adapter.name
    with _reading(adapter):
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
def _reading(source: Source) -> Iterator[dict[str, Any]]:
    """Options for `from_pretrained`, which would otherwise offer to run the model's own code."""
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


def _check_weights(name: str, module: Any, found: dict[str, Any], unused: tuple[str, ...]) -> None:
    if missing := sorted(key for key in found["missing_keys"] if not key.startswith(unused)):
        raise BadInput(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "which would be scored at random values"
        )
    for key, stored, wanted in sorted(found["mismatched_keys"]):
        raise BadInput(
            f"{name} stores {key} in the shape {list(stored)}, but its config.json asks for "
            f"{list(wanted)}; use the config.json that was saved with these weights"
        )
    if dropped := sorted(key for key in found["unexpected_keys"] if _is_dropped(module, key)):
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
