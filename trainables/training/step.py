"""One optimizer step on rows that are divided among ranks and micro-batches."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from trainables.data.sampling import micro_batches
from trainables.engines.base import Engine, MicroBatchLoss
from trainables.errors import Diverged
from trainables.method import Context
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.labels import nll_share

Row = TypeVar("Row")


def local_micro_batches(
    context: Context, rows: Sequence[Row], size: int | None = None
) -> list[list[Row]]:
    """This rank's micro-batches of a step's rows, of `size` or else `train.micro_batch_size`.

    Every rank gets the same number of them, so some are empty where the rows do not go round.
    """
    world, size = context.world, size or context.train.micro_batch_size
    parts = micro_batches(range(len(rows)), world.rank, world.size, size)
    return [[rows[i] for i in part] for part in parts]


def micro_batch_losses(
    context: Context,
    rows: Sequence[Row],
    loss: Callable[[list[Row]], Tensor],
    size: int | None = None,
) -> list[MicroBatchLoss]:
    """`loss` bound to each of this rank's micro-batches, as an engine takes it."""

    def padded_loss(part: list[Row]) -> Tensor:
        # Ranks must make the same passes, so an empty part runs one row with a weight of zero.
        return loss(part or [rows[0]]) * bool(part)

    return [partial(padded_loss, part) for part in local_micro_batches(context, rows, size)]


def take_step(
    context: Context,
    engine: Engine,
    rows: Sequence[Row],
    loss: Callable[[list[Row]], Tensor],
    lr: float,
) -> dict[str, float]:
    """Step on `rows`, and return `loss` and `grad_norm`.

    `loss` takes one micro-batch and returns its contribution to the whole step's loss.
    """
    total = torch.zeros((), device=context.model.device)

    def recorded(compute_loss: MicroBatchLoss) -> Tensor:
        value = compute_loss()
        total.add_(value.detach())
        return value

    losses = micro_batch_losses(context, rows, loss)
    norm = engine.step([partial(recorded, compute_loss) for compute_loss in losses], lr)
    if not math.isfinite(value := float(context.world.sum_(total))):
        raise Diverged(f"the loss is {value}")
    return {"loss": value, "grad_norm": norm}


def nll_step(
    context: Context, engine: Engine, rows: Sequence[Tokens], lr: float
) -> dict[str, float]:
    """A step of ordinary fine-tuning, on the mean loss of the rows' labelled tokens."""
    return take_step(context, engine, range(len(rows)), partial(nll_share, context.model, rows), lr)
