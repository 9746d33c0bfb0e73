"""Settings of RMU."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat

from search_spaces.schema.methods.losses.base import RetainSettings


class RmuSettings(RetainSettings):
    """Representation Misdirection for Unlearning."""

    implementation = "trainables.methods.losses.rmu:Rmu"
    name: str = "rmu"
    retain_loss: Literal["hidden", "nll", "kl"] = "hidden"  # type: ignore[assignment]
    """The retain term: the squared distance of the block's output from the starting model's, or
    one of the other losses' terms. Those run and train the later blocks too."""
    block: NonNegativeInt = 7
    """The decoder block whose output is steered, counted from 0."""
    steering: PositiveFloat = 2.0
    """Length of the random target vector."""

    @property
    def last_block(self) -> int | None:
        return self.block if self.retain_loss == "hidden" else None
