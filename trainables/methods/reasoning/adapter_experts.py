"""Experts that are LoRA adapters, so that Sleep can train the same adapter as its baselines."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainables.methods.sleep.memory import Transfer
from trainables.modeling.language_model import LanguageModel

_PREFIX = "experts."


class AdapterExperts:
    """Stands in for a `Memory` whose fast level is empty. The trial's adapter is its trainee.

    A finished expert is a frozen copy of that adapter, which a hook adds to each adapted layer. The
    teacher is the model with those copies. The student has the adapter too, and lacks the expert
    that the adapter goes on training, if there is one.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._layers = adapted_layers(model.module)
        self._experts: list[dict[str, Tensor]] = []
        self._transfer: Transfer | None = None
        self._undo = ExitStack()
        self._undo.callback(scale_adapter, self._layers, 1)
        scale_adapter(self._layers, 0)
        for name, layer in self._layers.items():
            self._undo.enter_context(layer.register_forward_hook(partial(self._hook, name)))
        model.digest = None

    def close(self) -> None:
        self._undo.close()

    def expert_count(self, level: int) -> int:
        return len(self._experts)

    @torch.no_grad()
    def plan(self, level: int, slots: int, seed: int) -> Transfer:
        """Make the adapter a new expert, or a copy of the oldest if there is no room for one."""
        new, generator = len(self._experts) < max(slots, 1), torch.Generator().manual_seed(seed)
        for name, weight in self._trainee().items():
            if not new:
                weight.copy_(self._experts[0][name])
            elif name.endswith(".down"):  # From the distribution that PEFT draws from.
                drawn = torch.empty(weight.shape).uniform_(-1, 1, generator=generator)
                weight.copy_(drawn / weight.shape[1] ** 0.5)
            else:
                weight.zero_()
        return Transfer(level, len(self._experts) if new else 0, new)

    def training_expert(self, transfer: Transfer) -> AbstractContextManager[None]:
        """The model is the student throughout, since a backward pass may run its blocks again."""
        return self._running(transfer)

    def as_student(self, transfer: Transfer) -> AbstractContextManager[None]:
        return self._running(transfer)

    def as_teacher(self) -> AbstractContextManager[None]:
        return self._running(None)

    def activate(self, transfer: Transfer) -> None:
        trained = {name: weight.detach().clone() for name, weight in self._trainee().items()}
        self._experts = [*self._experts, trained] if transfer.new else [trained, *self._experts[1:]]

    def weights(self) -> dict[str, Tensor]:
        return {
            f"{_PREFIX}{number}.{name}": weight.cpu()
            for number, expert in enumerate(self._experts)
            for name, weight in expert.items()
        }

    def load(self, weights: Mapping[str, Tensor]) -> None:
        trainee = self._trainee()
        self._experts = [
            {name: weights[f"{_PREFIX}{number}.{name}"].to(like) for name, like in trainee.items()}
            for number in range(len(weights) // len(trainee))
        ]

    @contextmanager
    def _running(self, transfer: Transfer | None) -> Iterator[None]:
        before, self._transfer = self._transfer, transfer
        scale_adapter(self._layers, transfer is not None)
        try:
            yield
        finally:
            self._transfer = before
            scale_adapter(self._layers, before is not None)

    def _trainee(self) -> dict[str, Tensor]:
        return {
            f"{name}.{side}": matrices["default"].weight
            for name, layer in self._layers.items()
            for side, matrices in (("down", layer.lora_A), ("up", layer.lora_B))
        }

    def _hook(self, name: str, layer: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        replaces_oldest = self._transfer is not None and not self._transfer.new
        scale = layer.lora_alpha["default"] / layer.r["default"]
        for expert in self._experts[replaces_oldest:]:
            down, up = expert[f"{name}.down"], expert[f"{name}.up"]
            added = nn.functional.linear(nn.functional.linear(inputs[0], down), up)
            output = output + (scale * added).to(output.dtype)
        return output


def adapted_layers(module: nn.Module) -> dict[str, Any]:
    return {name: layer for name, layer in module.named_modules() if hasattr(layer, "lora_A")}


def scale_adapter(layers: Mapping[str, Any], scale: float) -> None:
    """PEFT's own switch would change `requires_grad` under the engine."""
    for layer in layers.values():
        layer.set_scale("default", scale)
