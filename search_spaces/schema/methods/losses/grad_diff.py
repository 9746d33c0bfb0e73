"""Settings of gradient difference."""

from pydantic import NonNegativeFloat

from search_spaces.schema.components import Component


class GradDiffSettings(Component):
    """Gradient difference: ascent on the loss of the forget rows, and descent on that of the retain
    rows."""

    implementation = "trainables.methods.losses.grad_diff:grad_diff"
    name: str = "grad_diff"
    alpha: NonNegativeFloat = 1.0
    """Weight of the retain term."""
