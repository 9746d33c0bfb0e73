"""Settings of the spectral optimizer."""

from pydantic import Field

from search_spaces.schema.optimizers.base import Decay, MatrixSettings


class SpectralSettings(MatrixSettings):
    """Momentum with its singular values raised to a power, by exact SVD."""

    name: str = "spectral"
    implementation = "trainables.optim.spectral:Spectral"

    p: float = Field(default=0.0, ge=0, le=1)
    """The exponent: 0 flattens the spectrum, 1 keeps it."""
    momentum: Decay = 0.95
    """Decay rate of the gradient's moving average."""
