"""Settings of SimNPO."""

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class SimNpoSettings(ForgetRetainSettings):
    """SimNPO: NPO that normalises by the answer's length, and needs no reference model."""

    implementation = "trainables.methods.losses.simnpo:simnpo"
    name: str = "simnpo"
    gamma: PositiveFloat = 0.125
    """Weight of the forget term."""
    beta: PositiveFloat = 4.5
    """Inverse temperature of the preference."""
    delta: NonNegativeFloat = 0.0
    """The margin, in nats per token."""
