"""Settings of UNDIAL."""

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class UndialSettings(ForgetRetainSettings):
    """UNDIAL: distillation from the starting model, with the logit of each true token lowered."""

    implementation = "trainables.methods.losses.undial:undial"
    name: str = "undial"
    alpha: NonNegativeFloat = 0.0
    """Weight of the retain term."""
    beta: PositiveFloat = 10.0
    """How much is taken off the true token's logit."""
