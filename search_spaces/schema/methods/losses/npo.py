"""Settings of NPO."""

from pydantic import PositiveFloat

from search_spaces.schema.methods.losses.base import RetainSettings


class NpoSettings(RetainSettings):
    """Negative Preference Optimization."""

    implementation = "trainables.methods.losses.npo:npo"
    name: str = "npo"
    beta: PositiveFloat = 0.1
    """Inverse temperature of the preference."""
