"""The settings of the built-in optimizers. The train section holds learning rate and decay."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from search_spaces.settings import Component, choice_of

Decay = Annotated[float, Field(ge=0, lt=1)]

RELEASED_AXIS_LIMIT = 3072
"""The longest axis that the Spectral Unlearning code preconditions."""


def matrix_stack(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """A parameter's shape read as (matrices, rows, columns); three axes are stacked experts."""
    if len(shape) == 3:
        return shape[0], shape[1], shape[2]
    if len(shape) < 2:
        return 1, 1, math.prod(shape)
    return 1, shape[0], math.prod(shape[1:])


class OptimizerSettings(Component):
    """What planning and routing need to know about a built-in optimizer."""

    needs_matrices: ClassVar[bool] = False
    """Whether the update is wrong on flattened parameters, which ZeRO stages 1-3 hand out."""

    def state_floats(self, shape: tuple[int, ...], in_block: bool, hidden_size: int) -> int:
        """Floats of state kept for one parameter, step counters aside."""
        return 2 * math.prod(shape)

    def keywords(self, hidden_size: int) -> dict[str, Any]:
        """The arguments of the optimizer's constructor, other than `lr` and `weight_decay`."""
        keywords = self.model_dump(exclude={"name", "routing"})
        # Scalars can be swept one at a time; torch's convention is a pair.
        for prefix in ("", "adamw_"):
            if f"{prefix}beta1" in keywords:
                keywords[f"{prefix}betas"] = tuple(keywords.pop(f"{prefix}beta{i}") for i in (1, 2))
        return keywords


class AdamWSettings(OptimizerSettings):
    """Adam with decoupled weight decay."""

    name: Literal["adamw"] = "adamw"
    implementation = "torch.optim:AdamW"

    beta1: Decay = 0.9
    """Decay of the gradient's average."""
    beta2: Decay = 0.999
    """Decay of the squared gradient's average."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator."""

    def keywords(self, hidden_size: int) -> dict[str, Any]:
        return super().keywords(hidden_size) | {"fused": True}


class SophiaSettings(OptimizerSettings):
    """Sophia-G, with the constants of the Spectral Unlearning code."""

    name: Literal["sophia"] = "sophia"
    implementation = "trainables.optim.sophia:Sophia"

    beta1: Decay = 0.9
    """Decay of the gradient's average."""
    beta2: Decay = 0.95
    """Decay of the curvature's average."""
    rho: PositiveFloat = 0.04
    """Scale of the curvature; the larger it is, the fewer entries are clipped."""
    eps: PositiveFloat = 1e-5
    """Added to the denominator."""
    curvature: Literal["gradient", "sampled"] = "gradient"
    """Square the training gradient every step, or that of sampled labels every tenth step."""
    batch_tokens: PositiveInt = 5120
    """Multiplies the `gradient` curvature; `sampled` uses the batch's real token count."""


class MatrixSettings(OptimizerSettings):
    """An optimizer with one rule for matrices and AdamW for the other parameters."""

    needs_matrices = True

    routing: Literal["role", "released"] = "role"
    """Choose the matrices by their role, or by size as the Spectral Unlearning code does."""
    adamw_beta1: Decay = 0.95
    """`beta1` of the parameters left to AdamW."""
    adamw_beta2: Decay = 0.95
    """`beta2` of the parameters left to AdamW."""

    def takes(self, shape: tuple[int, ...], in_block: bool) -> bool:
        """Whether a parameter gets this optimizer's own rule rather than AdamW."""
        if len(shape) < 2:
            return False
        if self.routing == "role":
            return in_block
        return max(matrix_stack(shape)[1:]) <= RELEASED_AXIS_LIMIT

    def state_floats(self, shape: tuple[int, ...], in_block: bool, hidden_size: int) -> int:
        if len(shape) < 2 or not self.takes(shape, in_block):
            return super().state_floats(shape, in_block, hidden_size)
        count, rows, columns = matrix_stack(shape)
        return count * self._matrix_floats(rows, columns, hidden_size)

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns


class MuonSettings(MatrixSettings):
    """Momentum, orthogonalised by a Newton-Schulz iteration."""

    name: Literal["muon"] = "muon"
    implementation = "trainables.optim.muon:Muon"

    momentum: Decay = 0.95
    """Decay of the gradient's average."""
    nesterov: bool = True
    """Mix the gradient into the average once more before orthogonalising."""
    ns_steps: int = Field(default=5, ge=1, lt=100)
    """Newton-Schulz iterations."""
    scaling: Literal["original", "match_rms_adamw", "rms_to_rms"] = "original"
    """Multiply an out×in update by √max(1, out/in), 0.2·√max(out, in) or √(out/in)."""


class SpectralSettings(MatrixSettings):
    """Momentum with its singular values raised to a power, by exact SVD."""

    name: Literal["spectral"] = "spectral"
    implementation = "trainables.optim.spectral:Spectral"

    p: float = Field(default=0.0, ge=0, le=1)
    """The exponent: 0 flattens the spectrum, 1 keeps it."""
    momentum: Decay = 0.95
    """Decay of the gradient's average."""


class ShampooSettings(MatrixSettings):
    """Classic Shampoo, with exponent -1/4 per side."""

    name: Literal["shampoo"] = "shampoo"
    implementation = "trainables.optim.shampoo:Shampoo"

    beta1: Decay = 0.95
    """Decay of the gradient's average."""
    beta2: Decay = 0.95
    """Decay of the two factors."""
    damping: PositiveFloat = 1e-6
    """Share of a factor's largest eigenvalue that is added to all of them."""
    precondition_frequency: PositiveInt = 1
    """Steps between recomputations of the inverse roots."""

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns + 2 * (rows**2 + columns**2)


class KLShampooSettings(MatrixSettings):
    """Shampoo whose factors whiten each other, with exponent -1/2 per side."""

    name: Literal["kl_shampoo"] = "kl_shampoo"
    implementation = "trainables.optim.kl_shampoo:KLShampoo"

    beta1: Decay = 0.9
    """Decay of the gradient's average."""
    beta2: Decay = 0.98
    """Decay of the two factors and their eigenvalues."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator."""
    precondition_frequency: PositiveInt = 10
    """Steps between refreshes of the eigenbases."""
    init_factor: PositiveFloat = 0.1
    """The value at which every eigenvalue starts."""

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns + sum(2 * axis**2 + axis for axis in (rows, columns))


class SoapSettings(MatrixSettings):
    """Adam in the eigenbases of Shampoo's factors."""

    name: Literal["soap"] = "soap"
    implementation = "trainables.optim.soap:Soap"

    beta1: Decay = 0.95
    """Decay of the gradient's average."""
    beta2: Decay = 0.95
    """Decay of the squared rotated gradient's average."""
    shampoo_beta: Decay | None = None
    """Decay of the two factors; `beta2` if unset."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator."""
    precondition_frequency: PositiveInt = 10
    """Steps between refreshes of the eigenbases."""
    max_precond_dim: PositiveInt | None = None
    """The longest axis that is rotated; if unset, the hidden size (3072 when `released`)."""

    def takes(self, shape: tuple[int, ...], in_block: bool) -> bool:
        # The released SOAP leaves out long axes, never a whole parameter.
        return self.routing == "released" or super().takes(shape, in_block)

    def keywords(self, hidden_size: int) -> dict[str, Any]:
        return super().keywords(hidden_size) | {"max_precond_dim": self._axis_limit(hidden_size)}

    def _axis_limit(self, hidden_size: int) -> int:
        unset = RELEASED_AXIS_LIMIT if self.routing == "released" else hidden_size
        return self.max_precond_dim or unset

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        limit = self._axis_limit(hidden_size)
        return 2 * (rows * columns + sum(axis**2 for axis in (rows, columns) if axis <= limit))


BUILT_IN: tuple[type[OptimizerSettings], ...] = (
    AdamWSettings,
    SophiaSettings,
    MuonSettings,
    KLShampooSettings,
    SoapSettings,
    ShampooSettings,
    SpectralSettings,
)

if TYPE_CHECKING:
    AnyOptimizer = Component
else:
    AnyOptimizer = choice_of("optimizer", *BUILT_IN)
