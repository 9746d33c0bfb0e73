"""Settings of Sophia."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.optimizers.base import Decay, OptimizerSettings


class SophiaSettings(OptimizerSettings):
    """Sophia-G, with the constants of the Spectral Unlearning code."""

    name: str = "sophia"
    implementation = "trainables.optim.sophia:Sophia"

    beta1: Decay = 0.9
    """Decay rate of the gradient's moving average."""
    beta2: Decay = 0.95
    """Decay rate of the curvature's moving average."""
    rho: PositiveFloat = 0.04
    """Scale of the curvature; the larger it is, the fewer entries are clipped."""
    eps: PositiveFloat = 1e-5
    """Added to the update's denominator, so that it is never zero."""
    curvature: Literal["gradient", "sampled"] = "gradient"
    """Square the training gradient every step, or that of sampled labels every tenth step."""
    batch_tokens: PositiveInt = 5120
    """Multiplies the `gradient` curvature; `sampled` uses the batch's real token count."""

    @property
    def is_entrywise(self) -> bool:
        return self.curvature == "gradient"
