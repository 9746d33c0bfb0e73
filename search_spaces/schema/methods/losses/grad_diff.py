"""Settings of gradient difference."""

from search_spaces.schema.methods.losses.base import RetainSettings


class GradDiffSettings(RetainSettings):
    """Gradient difference: ascent on the loss of the forget rows, and descent on that of the retain
    rows."""

    implementation = "trainables.methods.losses.grad_diff:grad_diff"
    name: str = "grad_diff"
