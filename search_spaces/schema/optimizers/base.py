"""The settings of the built-in optimizers. The train section holds learning rate and decay."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from search_spaces.schema.components import Component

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

    @property
    def is_entrywise(self) -> bool:
        """Whether the update is right on flattened parameters, which ZeRO stages 1-3 hand out."""
        return False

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


class MatrixSettings(OptimizerSettings):
    """An optimizer with one rule for matrices and AdamW for the other parameters."""

    routing: Literal["role", "released"] = "role"
    """Which parameters count as matrices: by their `role` in the model, or by size as in the
    `released` code of Spectral Unlearning."""
    adamw_beta1: Decay = 0.95
    """`beta1` of the parameters left to AdamW."""
    adamw_beta2: Decay = 0.95
    """`beta2` of the parameters left to AdamW."""

    def uses_matrix_rule(self, shape: tuple[int, ...], in_block: bool) -> bool:
        """Whether a parameter gets this optimizer's own rule rather than AdamW."""
        if len(shape) < 2:
            return False
        if self.routing == "role":
            return in_block
        return max(matrix_stack(shape)[1:]) <= RELEASED_AXIS_LIMIT

    def state_floats(self, shape: tuple[int, ...], in_block: bool, hidden_size: int) -> int:
        if len(shape) < 2 or not self.uses_matrix_rule(shape, in_block):
            return super().state_floats(shape, in_block, hidden_size)
        count, rows, columns = matrix_stack(shape)
        return count * self._matrix_floats(rows, columns, hidden_size)

    def _matrix_floats(self, rows: int, columns: int, hidden_size: int) -> int:
        return rows * columns
