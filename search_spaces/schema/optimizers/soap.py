"""Settings of SOAP."""

from typing import Any

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.optimizers.base import RELEASED_AXIS_LIMIT, Decay, MatrixSettings


class SoapSettings(MatrixSettings):
    """Adam in the eigenbases of Shampoo's factors."""

    name: str = "soap"
    implementation = "trainables.optim.soap:Soap"

    beta1: Decay = 0.95
    """Decay rate of the gradient's moving average."""
    beta2: Decay = 0.95
    """Decay rate of the squared rotated gradient's moving average."""
    shampoo_beta: Decay | None = None
    """Decay rate of the two Kronecker factors; `beta2` if unset."""
    eps: PositiveFloat = 1e-8
    """Added to the update's denominator, so that it is never zero."""
    precondition_frequency: PositiveInt = 10
    """Steps between refreshes of the eigenbases."""
    max_precond_dim: PositiveInt | None = None
    """The longest axis that is rotated; if unset, the hidden size (3072 when `released`)."""

    def uses_matrix_rule(self, shape: tuple[int, ...], in_block: bool) -> bool:
        # The released SOAP leaves out long axes, never a whole parameter.
        return self.routing == "released" or super().uses_matrix_rule(shape, in_block)

    def keywords(self, hidden_size: int) -> dict[str, Any]:
        return super().keywords(hidden_size) | {"max_precond_dim": self._axis_limit(hidden_size)}

    def _axis_limit(self, hidden_size: int) -> int:
        unset = RELEASED_AXIS_LIMIT if self.routing == "released" else hidden_size
        return self.max_precond_dim or unset

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        limit = self._axis_limit(hidden_size)
        return 2 * (rows * columns + sum(axis**2 for axis in (rows, columns) if axis <= limit))
