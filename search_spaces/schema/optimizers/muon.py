"""Settings of Muon."""

from typing import Literal

from pydantic import Field

from search_spaces.schema.optimizers.base import Decay, MatrixSettings


class MuonSettings(MatrixSettings):
    """Momentum, orthogonalised by a Newton-Schulz iteration."""

    name: str = "muon"
    implementation = "trainables.optim.muon:Muon"

    momentum: Decay = 0.95
    """Decay rate of the gradient's moving average."""
    nesterov: bool = True
    """Mix the gradient into the average once more before orthogonalising."""
    ns_steps: int = Field(default=5, ge=1, lt=100)
    """Newton-Schulz iterations."""
    scaling: Literal["original", "match_rms_adamw", "rms_to_rms"] = "original"
    """Multiply an out×in update by √max(1, out/in), 0.2·√max(out, in) or √(out/in)."""
