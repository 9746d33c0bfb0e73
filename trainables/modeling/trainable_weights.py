"""Choosing what trains: all weights, some, or a LoRA adapter."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from search_spaces.errors import BadInput
from search_spaces.schema.train import Lora, Train
from trainables.modeling.language_model import decoder_blocks
from trainables.modeling.recast import cast_weights_on_demand


@contextmanager
def prepare_for_training(module: Any, train: Train, seed: int) -> Iterator[None]:
    """Set `requires_grad`. Until exit, add the adapter, and the changes that save memory."""
    with ExitStack() as undo:
        module.requires_grad_(True)
        if train.lora:
            undo.callback(add_adapter(module, train.lora, seed).unload)
        names = dict(module.named_parameters())
        for pattern in train.weights or ():
            if not any(re.search(pattern, name) for name in names):
                raise _no_match_error(module, pattern)
        for name, parameter in names.items() if train.weights else ():
            parameter.requires_grad_(any(re.search(regex, name) for regex in train.weights or ()))
        for block in decoder_blocks(module) if train.gradient_checkpointing else ():
            # The re-entrant kind gives an adapter no gradient when the embeddings are frozen.
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)
            undo.callback(delattr, block, "forward")
        cast_weights_on_demand(module, undo)
        yield


def _no_match_error(module: Any, pattern: str) -> BadInput:
    names = {parameter: name for name, parameter in module.named_parameters()}
    for alias, parameter in module.named_parameters(remove_duplicate=False):
        if re.search(pattern, alias):
            return BadInput(
                f"train.weights: {alias} is tied to {names[parameter]}, and cannot be trained "
                "without it; name that one to train both"
            )
    return BadInput(
        f"train.weights: '{pattern}' matches no parameter; "
        f"names look like {list(names.values())[len(names) // 2]}"
    )


def add_adapter(module: Any, lora: Lora, seed: int, key: str = "train.lora") -> Any:
    """Wrap `module` in a new LoRA adapter. `key` is the setting that errors name."""
    from peft import LoraConfig, get_peft_model  # Takes seconds, which most sweeps need not pay.

    targets = list(lora.targets) if lora.targets else "all-linear"
    leaves = {name.rpartition(".")[2] for name, _ in module.named_modules()}
    for target in lora.targets or ():
        # peft complains only when every target is wrong.
        if not any(f".{name}".endswith(f".{target}") for name, _ in module.named_modules()):
            known = ", ".join(sorted(leaf for leaf in leaves if leaf and not leaf.isdigit()))
            raise BadInput(f"{key}.targets: the model has no '{target}'; it has {known}")
    torch.manual_seed(seed)
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=targets)
    try:
        return get_peft_model(module, config).eval()
    except ValueError as error:
        raise BadInput(f"{key}: {error}") from error
