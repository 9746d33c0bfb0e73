"""Settings of gradient ascent."""

from search_spaces.schema.methods.losses.base import OneSetSettings


class GradAscentSettings(OneSetSettings):
    """Gradient ascent on the loss of the forget rows."""

    implementation = "trainables.methods.losses.grad_ascent:grad_ascent"
    name: str = "grad_ascent"
