"""Settings of weighted gradient ascent."""

from pydantic import NonNegativeFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class WgaSettings(ForgetRetainSettings):
    """Weighted gradient ascent: each token is weighted by p^β, where p is its probability."""

    implementation = "trainables.methods.losses.wga:wga"
    name: str = "wga"
    beta: NonNegativeFloat = 1.0
    """The exponent β. At 0 the loss is that of `grad_diff`."""
