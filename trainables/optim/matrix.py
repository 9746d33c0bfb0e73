"""The base of optimizers that treat a weight as a matrix, with AdamW for the other parameters."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from search_spaces.schema.optimizers.base import matrix_stack
from trainables.optim.base import Group, GroupOptimizer, gradient_of
from trainables.optim.torch_compat import foreach_add_, foreach_copy_, foreach_mul_

State = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

ADAMW_BETAS = (0.95, 0.95)


@dataclass(frozen=True)
class _Matrix:
    """Views of one matrix of a parameter, each with a leading axis of length 1."""

    weight: Tensor
    gradient: Tensor
    state: State


class MatrixOptimizer(GroupOptimizer):
    """Batches matrices of one shape and asks `direction` how to move them.

    A new matrix optimizer defines `direction`, and `state_shapes` if it keeps more than momentum.
    A group with `"adamw": True` gets AdamW, as do vectors. In a group with `"transposed": True`
    matrices are stored as in×out. One with `"tf32": True` allows `tensor_cores`.
    """

    batch_floats: ClassVar[dict[str, int]] = {"cpu": 0, "cuda": 2**26}
    """Per device, the bound on matrices × (rows + columns)² in a batch of more than one.

    A CPU has no kernel launches to save, and a matrix that goes alone gets the same bits whichever
    others are on its rank.
    """
    takes_vectors: ClassVar[bool] = False
    """Whether `direction` also moves vectors, as matrices of one row."""
    decays_first: ClassVar[bool] = True
    """Whether weight decay comes before the move or after it, as in the reference code."""

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group({"adamw": False, "transposed": False} | param_group)

    def state_shapes(self, rows: int, columns: int, vector: bool, group: Group) -> Shapes:
        """The state of one matrix, which starts as zeros."""
        return {"momentum": (rows, columns)}

    def direction(self, gradient: Tensor, state: State, calls: int, group: Group) -> Tensor | None:
        """What to subtract per unit of learning rate, or None to leave the weights alone.

        `gradient` and the result are (batch, rows, columns). `state` has the same leading axis and
        is to be changed in place. `calls` counts these matrices' gradients, this one included.
        """
        raise NotImplementedError

    def update(self, parameters: list[Tensor], group: Group) -> None:
        others = []
        by_shape: dict[tuple[Any, ...], list[_Matrix]] = defaultdict(list)
        for parameter in parameters:
            if group["adamw"] or (parameter.ndim < 2 and not self.takes_vectors):
                others.append(parameter)
                continue
            matrices = self._matrices(parameter, group)
            calls = self.state[parameter]["calls"]
            by_shape[calls, parameter.shape, parameter.dtype, parameter.device] += matrices
        if others:
            self._update_by_adamw(others, group)
        for (calls, _, _, device), matrices in by_shape.items():
            floats = sum(matrices[0].weight.shape[1:]) ** 2
            size = max(1, self.batch_floats.get(device.type, 0) // floats)
            for start in range(0, len(matrices), size):
                self._update_batch(matrices[start : start + size], calls, group)

    def _matrices(self, parameter: Tensor, group: Group) -> list[_Matrix]:
        """Counts this call and splits the parameter into its matrices."""
        count, rows, columns = stack = matrix_stack(tuple(parameter.shape))
        shapes = self.state_shapes(rows, columns, parameter.ndim < 2, group)
        state = self.state[parameter]
        if not state:
            state |= {name: parameter.new_zeros(count, *shape) for name, shape in shapes.items()}
        state["calls"] = state.get("calls", 0) + 1
        weights, gradients = parameter.view(stack), gradient_of(parameter).contiguous().view(stack)
        return [
            _Matrix(weights[one], gradients[one], {name: state[name][one] for name in shapes})
            for one in (slice(index, index + 1) for index in range(count))
        ]

    def _update_batch(self, batch: list[_Matrix], calls: int, group: Group) -> None:
        gradient, state = batch[0].gradient, batch[0].state
        if len(batch) > 1:
            gradient = torch.cat([matrix.gradient for matrix in batch])
            state = {name: torch.cat([matrix.state[name] for matrix in batch]) for name in state}
        direction = self.direction(gradient, state, calls, group)
        if len(batch) > 1:
            for name, joined in state.items():
                foreach_copy_([matrix.state[name] for matrix in batch], joined.split(1))
        if direction is None:
            return
        weights = [matrix.weight for matrix in batch]
        decay_factor = 1 - group["lr"] * group["weight_decay"]
        if decay_factor != 1:
            foreach_mul_(weights, decay_factor)
        # Decaying after the move is the same as decaying first and shrinking the move too.
        rate = group["lr"] * (1 if self.decays_first else decay_factor)
        foreach_add_(weights, direction.split(1), alpha=-rate)

    def _update_by_adamw(self, parameters: list[Tensor], group: Group) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["exp_avg"] = torch.zeros_like(parameter)
                state["exp_avg_sq"] = torch.zeros_like(parameter)
                # Not named "step", which load_state_dict would leave on the wrong device.
                state["steps"] = parameter.new_zeros(())
        beta1, beta2 = group["adamw_betas"]
        adamw(
            parameters,
            [gradient_of(parameter).contiguous() for parameter in parameters],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["steps"] for state in states],
            # The fused kernel walks memory in order, whatever the strides.
            fused=all(parameter.is_contiguous() for parameter in parameters),
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )
