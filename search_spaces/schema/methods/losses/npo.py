"""Settings of NPO."""

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.components import Component


class NpoSettings(Component):
    """Negative Preference Optimization."""

    implementation = "trainables.methods.losses.npo:npo"
    name: str = "npo"
    alpha: NonNegativeFloat = 1.0
    """Weight of the retain term."""
    beta: PositiveFloat = 0.1
    """Inverse temperature of the preference."""
