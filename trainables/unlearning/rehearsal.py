"""Trying a loss on two rows before training with it."""

from collections.abc import Sequence

import torch

from search_spaces.errors import BadInput
from trainables.method import Context
from trainables.modeling.chat import Tokens
from trainables.unlearning.passes import Loss, Needs, rehearse


def study(context: Context, loss: Loss, sides: Sequence[Sequence[Tokens]]) -> Needs:
    """Find what the loss reads, and freeze the weights that lie beyond it."""
    model, train = context.model, context.train
    pair = [[rows[0], rows[-1]] for rows in sides]
    with torch.no_grad():
        needs, whole = rehearse(model, loss, pair, pair, context.seed)
        if context.world.size > 1 or train.micro_batch_size:
            halves = ([[rows[i]] for rows in pair] for i in range(2))
            split = sum(
                float(rehearse(model, loss, half, pair, context.seed)[1]) for half in halves
            )
            if abs(split - float(whole)) > 0.05 * abs(float(whole)) + (
                0.05 if model.bf16 else 1e-3
            ):
                raise BadInput(
                    f"the loss of two rows is {float(whole):.4g} together and {split:.4g} apart, "
                    "so results would depend on workers; average with `token_mean` or `row_mean`"
                )
    if "logprobs" not in needs.live:
        _freeze_beyond(context, max(int(block) for block in needs.live), pair[0][0])
    if not any(parameter.requires_grad for parameter in model.module.parameters()):
        raise BadInput("the loss depends on none of the weights chosen; change train.weights")
    return needs


def _freeze_beyond(context: Context, block: int, row: Tokens) -> None:
    """Weights that get no gradient would still decay, and hold optimizer state."""
    model = context.model
    trained = [parameter for parameter in model.module.parameters() if parameter.requires_grad]
    # An expert may be idle on this one row, so whole blocks count as used.
    used = set(model.blocks[: block + 1].parameters())
    others = [parameter for parameter in trained if parameter not in used]
    with model.autocast():
        output = model.run([row.ids], [block], to_head=False).blocks[block].sum()
    gradients: Sequence[torch.Tensor | None] = [None] * len(others)
    if others and output.requires_grad:
        gradients = torch.autograd.grad(output, others, allow_unused=True)
    for parameter, gradient in zip(others, gradients, strict=True):
        parameter.requires_grad_(gradient is not None)
