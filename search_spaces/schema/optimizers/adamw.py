"""Settings of AdamW."""

from typing import Any

from pydantic import PositiveFloat

from search_spaces.schema.optimizers.base import Decay, OptimizerSettings


class AdamWSettings(OptimizerSettings):
    """Adam with decoupled weight decay."""

    name: str = "adamw"
    implementation = "torch.optim:AdamW"

    beta1: Decay = 0.9
    """Decay rate of the gradient's moving average."""
    beta2: Decay = 0.999
    """Decay rate of the squared gradient's moving average."""
    eps: PositiveFloat = 1e-8
    """Added to the update's denominator, so that it is never zero."""

    @property
    def is_entrywise(self) -> bool:
        return True

    def keywords(self, hidden_size: int) -> dict[str, Any]:
        return super().keywords(hidden_size) | {"fused": True}
