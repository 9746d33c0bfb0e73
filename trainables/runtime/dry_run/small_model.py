"""A narrow model with random weights, of the same family as one that is too large to try."""

import copy
import re
from contextlib import suppress
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

_MAX_PARAMETERS = 150_000_000
_HEADS, _HEAD_WIDTH, _INNER_WIDTH = 2, 16, 32
_INNER_WIDTHS = re.compile(r"intermediate_size|ffn_dim|ffn_hidden_size|n_inner|_lora_rank")


def narrow_module(config: PreTrainedConfig) -> Any:
    """It keeps the classes, the parameters' names, the depth, the vocabulary and the window.

    None if the architecture does not run at any of the widths that are tried.
    """
    # Some architectures tie a head's width to other sizes, and some of those the model's width.
    for keeps in ((), ("head",), ("head", "ratio")):
        with suppress(Exception):  # Each architecture refuses a size in its own way.
            narrow = _narrowed(copy.deepcopy(config), keeps)
            with torch.device("meta"):
                if _build(narrow).num_parameters() > _MAX_PARAMETERS:
                    continue
            module = _build(narrow)
            with torch.no_grad():
                module(torch.arange(5, 13)[None], use_cache=False)
            return module
    return None


def _build(config: PreTrainedConfig) -> Any:
    torch.manual_seed(0)
    options = {"dtype": torch.float32, "trust_remote_code": False}
    return AutoModelForCausalLM.from_config(config, **options).eval()


def _narrowed(config: Any, keeps: tuple[str, ...]) -> Any:
    for part in vars(config).values():
        if isinstance(part, PreTrainedConfig):  # Such as the text and vision towers.
            _narrowed(part, keeps)
    if not (hidden := getattr(config, "hidden_size", None)):
        return config
    heads = getattr(config, "num_attention_heads", None)
    width = getattr(config, "head_dim", None) or hidden // (heads or hidden)
    width = width if "head" in keeps else _HEAD_WIDTH
    hidden = _HEADS * (width if "ratio" in keeps else _HEAD_WIDTH)
    sizes = dict.fromkeys(filter(_INNER_WIDTHS.search, vars(config)), _INNER_WIDTH)
    sizes |= dict.fromkeys(["hidden_size", "word_embed_proj_dim"], hidden)
    sizes |= dict.fromkeys(["num_attention_heads", "num_key_value_heads"], _HEADS)
    sizes |= {} if keeps else dict.fromkeys(["head_dim", "rotary_dim"], width)
    for name, size in sizes.items():
        if type(getattr(config, name, None)) is int:
            with suppress(AttributeError):  # It follows from the others.
                setattr(config, name, size)
    return config
