"""Building an optimizer for a language model: which parameters get which update rule."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer

from search_spaces.schema.components import Component
from search_spaces.schema.optimizers.base import MatrixSettings, OptimizerSettings
from trainables.optim.torch_compat import ConvNd


@dataclass(frozen=True)
class Recipe:
    """An optimizer's class, parameter groups and keyword arguments, as `recipe` returns them.

    `build` makes the optimizer. The parts are kept apart so that an engine can shard it over ranks.
    """

    optimizer_class: type[Optimizer]
    groups: list[dict[str, Any]]
    defaults: dict[str, Any]

    def build(self) -> Optimizer:
        # An optimizer keeps the dictionaries it is given and writes into them.
        return self.optimizer_class([dict(group) for group in self.groups], **self.defaults)


@dataclass(frozen=True)
class ParameterRole:
    """What a parameter does in the model."""

    vector: bool
    """A bias or a norm's gain, even if several are stacked in one tensor."""
    in_block: bool
    """A hidden linear map: no vector, embedding, output head or convolution kernel."""
    transposed: bool
    """Stored as in×out."""


def parameter_roles(model: nn.Module) -> dict[nn.Parameter, ParameterRole]:
    """The role of each trainable parameter, in the model's order; tied weights appear once."""
    head = model.get_output_embeddings()  # type: ignore[operator]
    outside = {
        parameter
        for module in model.modules()
        # A LoRA layer keeps what it wraps as `base_layer`, and its adapters share that role.
        if module is head
        or isinstance(getattr(module, "base_layer", module), nn.Embedding | ConvNd)
        for parameter in module.parameters()
    }
    roles = {}
    for module in model.modules():
        class_name = type(module).__name__
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.requires_grad:
                vector = parameter.ndim < 2 or name.endswith("bias") or "Norm" in class_name
                in_block = not vector and parameter not in outside
                roles[parameter] = ParameterRole(vector, in_block, is_transposed(module))
    return roles


def is_transposed(module: nn.Module) -> bool:
    """Whether a layer stores its weights as inputs × outputs."""
    declared = bool(getattr(module, "is_transposed", False))
    return declared or type(module).__name__ in ("Conv1D", "Llama4TextExperts")


def recipe(
    model: nn.Module, settings: Component, lr: float, weight_decay: float, bf16: bool = False
) -> Recipe:
    """The optimizer that `settings` names, over a Hugging Face causal language model.

    It takes the parameters that require a gradient, and groups them as a sweep does. Biases and
    norms get no weight decay, and what a matrix optimizer does not take is left to AdamW::

        from search_spaces.schema.optimizers.soap import SoapSettings

        optimizer = recipe(model, SoapSettings(), lr=1e-4, weight_decay=0.0).build()

    `bf16` says that gradients are computed in bfloat16, which lets the optimizer use tensor cores.
    """
    optimizer_class = pkgutil.resolve_name(settings.import_path)
    if not (isinstance(optimizer_class, type) and issubclass(optimizer_class, Optimizer)):
        raise TypeError(f"optimizer '{settings.name}' is not a subclass of torch.optim.Optimizer")

    if isinstance(settings, OptimizerSettings):
        config: Any = model.config
        keywords = settings.keywords(config.get_text_config().hidden_size)
    else:
        keywords = settings.arguments
    if reserved := sorted(keywords.keys() & {"lr", "weight_decay"}):
        raise ValueError(f"optimizer '{settings.name}': set {reserved[0]} in the train section")
    # A plug-in that knows no weight decay works without it, and fails if asked for some.
    defaults = {"lr": lr, **keywords} | ({"weight_decay": weight_decay} if weight_decay else {})

    groups: dict[tuple[Any, ...], dict[str, Any]] = {}
    for parameter, role in parameter_roles(model).items():
        options: dict[str, Any] = {"weight_decay": 0.0 if role.vector else weight_decay}
        if isinstance(settings, MatrixSettings):
            matrix_rule = settings.uses_matrix_rule(tuple(parameter.shape), role.in_block)
            options |= {"adamw": not matrix_rule, "transposed": matrix_rule and role.transposed}
            options |= {"tf32": True} if bf16 else {}
        group = groups.setdefault(tuple(options.values()), {"params": [], **options})
        group["params"].append(parameter)
    if not groups:
        raise ValueError("the model has no trainable parameter; check which layers are frozen")
    return Recipe(optimizer_class, list(groups.values()), defaults)
