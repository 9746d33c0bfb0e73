"""Sharpness-aware minimisation of a forget term (arXiv 2502.05374)."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from trainables.engines.base import MicroBatchLoss
from trainables.errors import Diverged
from trainables.interfaces import Episode
from trainables.method import Context
from trainables.training.step import micro_batch_losses
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent, Draw, StepLosses

Term = Callable[[Batch], Tensor]
# The bits of a float32 that bfloat16 lacks.
_DROPPED = 2**16


class SharpnessAware(Descent):
    """Steps on ∇forget(θ + ε) + ∇retain(θ), where ε = ρ·g/‖g‖ and g = ∇forget(θ).

    g is the whole step's gradient, over all micro-batches and ranks, and has one norm over all
    trained weights. So each rank needs whole weights, which rules out ZeRO 3.

    It logs `loss_forget` at θ + ε, and as `sharpness` how much higher that is than at θ.
    """

    def __init__(self, context: Context, forget: Term, retain: Term, rho: float) -> None:
        super().__init__(context, lambda f, r: {"forget": forget(f), "retain": retain(r)})
        self._forget, self._retain, self._rho = forget, retain, rho

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if settings.train.zero_stage == 3:
            raise BadInput(
                f"{settings.method.name} moves whole weights along a whole gradient, and no rank "
                "has either under ZeRO 3; set train.zero_stage to 0, 1 or 2"
            )
        return {}

    def _take_step(self, draw: Draw) -> dict[str, float]:
        logged = super()._take_step(draw)
        return logged | {"sharpness": logged["loss_forget"] - self._unmoved_forget}

    def _descend(self, draw: Draw, losses: StepLosses) -> float:
        engine, model = self._engine, self.context.model

        def unlogged(part: Sequence[int]) -> Tensor:
            return self._forget(self._batches(draw, part, self._loss_trace.live, [0])[0])

        first_pass = micro_batch_losses(self.context, range(len(draw[0])), unlogged)
        self._unmoved_forget, gradient = engine.gradient(first_pass)
        forget = losses(lambda batch, _: {"forget": self._forget(batch)}, [0])
        retain = losses(lambda _, batch: {"retain": self._retain(batch)}, [1])
        rounding = torch.Generator(model.device).manual_seed(self._step) if model.bf16 else None
        with ExitStack() as moved:
            uphill = engine.unflatten(gradient)
            moved.enter_context(moved_along(engine.parameters, uphill, self._rho, rounding))

            def unmoved(loss: MicroBatchLoss) -> Tensor:
                # An engine ends one micro-batch's backward pass before it starts the next.
                moved.close()
                return loss()

            in_order = forget + [partial(unmoved, loss) for loss in retain]
            return engine.step(in_order, self._rates[self._step])


@contextmanager
def moved_along(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    distance: float,
    rounding: torch.Generator | None = None,
) -> Iterator[None]:
    """Within this, the weights are `distance` further along their gradients.

    The gradients' memory is taken to hold a copy of the weights, from which they are restored:
    subtracting the move again would leave its rounding errors behind.

    With `rounding`, matrices are rounded to bfloat16 at random, without bias. Most entries move by
    far less than bfloat16 resolves, so autocast's rounding to the nearest would undo the move.
    """
    if not math.isfinite(norm := float(torch.nn.utils.get_total_norm(gradients))):
        raise Diverged(f"the forget gradient's norm is {norm}")
    with ExitStack() as restore:
        for weight, spare in zip(map(Tensor.detach, weights), gradients, strict=True):
            moved = spare.div_(norm or 1).mul(distance).add_(weight)
            if rounding and weight.ndim > 1:
                bits = moved.view(torch.int32)
                bits.add_(torch.empty_like(bits).random_(_DROPPED, generator=rounding))
                bits.bitwise_and_(-_DROPPED)
            restore.callback(weight.copy_, spare.copy_(weight))
            weight.copy_(moved)
        yield
