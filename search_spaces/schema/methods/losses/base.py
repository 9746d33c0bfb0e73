"""The weights of a loss with a forget and a retain term, under OpenUnlearning's names."""

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.components import Component


class ForgetRetainSettings(Component):
    alpha: NonNegativeFloat = 1.0
    """Weight of the retain term."""
    gamma: PositiveFloat = 1.0
    """Weight of the forget term."""
