"""Settings of KL-Shampoo."""

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.optimizers.base import Decay, MatrixSettings


class KLShampooSettings(MatrixSettings):
    """Shampoo whose factors whiten each other, with exponent -1/2 per side."""

    name: str = "kl_shampoo"
    implementation = "trainables.optim.kl_shampoo:KLShampoo"

    beta1: Decay = 0.9
    """Decay rate of the gradient's moving average."""
    beta2: Decay = 0.98
    """Decay rate of the two Kronecker factors and their eigenvalues."""
    eps: PositiveFloat = 1e-8
    """Added to the update's denominator, so that it is never zero."""
    precondition_frequency: PositiveInt = 10
    """Steps between refreshes of the eigenbases."""
    init_factor: PositiveFloat = 0.1
    """The value at which every eigenvalue starts."""

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns + sum(2 * axis**2 + axis for axis in (rows, columns))
