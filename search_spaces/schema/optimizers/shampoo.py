"""Settings of Shampoo."""

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.optimizers.base import Decay, MatrixSettings


class ShampooSettings(MatrixSettings):
    """Classic Shampoo, with exponent -1/4 per side."""

    name: str = "shampoo"
    implementation = "trainables.optim.shampoo:Shampoo"

    beta1: Decay = 0.95
    """Decay rate of the gradient's moving average."""
    beta2: Decay = 0.95
    """Decay rate of the two Kronecker factors."""
    damping: PositiveFloat = 1e-6
    """Share of a factor's largest eigenvalue that is added to all of them."""
    precondition_frequency: PositiveInt = 1
    """Steps between recomputations of the inverse roots."""

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns + 2 * (rows**2 + columns**2)
