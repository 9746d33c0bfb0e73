"""Settings of SatImp."""

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class SatImpSettings(ForgetRetainSettings):
    """SatImp: gradient ascent with each token weighted by p^β₁·(1 − p)^β₂, where p is its
    probability."""

    implementation = "trainables.methods.losses.satimp:satimp"
    name: str = "satimp"
    gamma: PositiveFloat = 0.1
    """Weight of the forget term."""
    beta1: NonNegativeFloat = 5.0
    """β₁, the saturation exponent, which spares tokens that are already unlikely."""
    beta2: NonNegativeFloat = 1.0
    """β₂, the importance exponent, which spares tokens that are nearly certain."""
