"""Which parameters of a language model get which update rule."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer

from search_spaces.optimizers import MatrixSettings, OptimizerSettings
from search_spaces.settings import Component


@dataclass(frozen=True)
class Recipe:
    """An optimizer not yet built, so that an engine can shard it over ranks."""

    optimizer_class: type[Optimizer]
    groups: list[dict[str, Any]]
    defaults: dict[str, Any]

    def build(self) -> Optimizer:
        # An optimizer keeps the dictionaries it is given and writes into them.
        return self.optimizer_class([dict(group) for group in self.groups], **self.defaults)


@dataclass(frozen=True)
class Role:
    """What a parameter does in the model."""

    vector: bool
    """A bias or a norm's gain, even if several are stacked in one tensor."""
    in_block: bool
    """A hidden linear map: no vector, embedding, output head or convolution kernel."""
    transposed: bool
    """Stored as in×out."""


def roles(model: nn.Module) -> dict[nn.Parameter, Role]:
    """The role of each trainable parameter, in the model's order; tied weights appear once."""
    head = model.get_output_embeddings()  # type: ignore[operator]
    outside = {
        parameter
        for module in model.modules()
        # A LoRA layer keeps what it wraps as `base_layer`, and its adapters share that role.
        if module is head
        or isinstance(getattr(module, "base_layer", module), nn.Embedding | nn.modules.conv._ConvNd)
        for parameter in module.parameters()
    }
    found = {}
    for module in model.modules():
        kind = type(module).__name__
        transposed = kind in ("Conv1D", "Llama4TextExperts") or bool(
            getattr(module, "is_transposed", False)
        )
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.requires_grad:
                vector = parameter.ndim < 2 or name.endswith("bias") or "Norm" in kind
                found[parameter] = Role(vector, not vector and parameter not in outside, transposed)
    return found


def recipe(model: nn.Module, settings: Component, lr: float, weight_decay: float) -> Recipe:
    """The optimizer that `settings` names, over a Hugging Face causal language model."""
    optimizer_class = pkgutil.resolve_name(settings.import_path)
    if not (isinstance(optimizer_class, type) and issubclass(optimizer_class, Optimizer)):
        raise TypeError(f"optimizer '{settings.name}' is not a subclass of torch.optim.Optimizer")

    if isinstance(settings, OptimizerSettings):
        config: Any = model.config
        keywords = settings.keywords(config.get_text_config().hidden_size)
    else:
        keywords = settings.arguments
    if taken := sorted(keywords.keys() & {"lr", "weight_decay"}):
        raise ValueError(f"optimizer '{settings.name}': set {taken[0]} in the train section")
    # A plug-in that knows no weight decay works without it, and fails if asked for some.
    defaults = {"lr": lr, **keywords} | ({"weight_decay": weight_decay} if weight_decay else {})

    groups: dict[tuple[Any, ...], dict[str, Any]] = {}
    for parameter, role in roles(model).items():
        options: dict[str, Any] = {"weight_decay": 0.0 if role.vector else weight_decay}
        if isinstance(settings, MatrixSettings):
            own_rule = settings.takes(tuple(parameter.shape), role.in_block)
            options |= {"adamw": not own_rule, "transposed": own_rule and role.transposed}
        group = groups.setdefault(tuple(options.values()), {"params": [], **options})
        group["params"].append(parameter)
    if not groups:
        raise ValueError("the model has no trainable parameter; check which layers are frozen")
    return Recipe(optimizer_class, list(groups.values()), defaults)
