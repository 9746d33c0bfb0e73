"""Settings of RMU."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from search_spaces.schema.components import Component


class RmuSettings(Component):
    """Representation Misdirection for Unlearning."""

    implementation = "trainables.methods.losses.rmu:Rmu"
    name: str = "rmu"
    alpha: NonNegativeFloat = 1.0
    """Weight of the retain term."""
    block: NonNegativeInt = 7
    """The decoder block whose output is steered, counted from 0."""
    steering: PositiveFloat = 2.0
    """Length of the random target vector."""

    @property
    def last_block(self) -> int:
        return self.block
