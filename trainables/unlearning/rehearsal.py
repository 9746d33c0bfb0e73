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
            _check_shares(context, loss, pair, sum(whole.values()))
    if "logprobs" not in needs.live:
        _freeze_beyond(context, max(int(block) for block in needs.live), pair[0][0])
    if not any(parameter.requires_grad for parameter in model.module.parameters()):
        raise BadInput("the loss depends on none of the weights chosen; change train.weights")
    return needs


def _check_shares(
    context: Context, loss: Loss, pair: Sequence[Sequence[Tokens]], whole: float
) -> None:
    """A loss must add up over the parts of a step."""
    model = context.model
    advice = "so results would depend on workers; average with `token_mean` or `row_mean`"

    def terms(*places: int, scale: float = 1.0, repeats: int = 1) -> dict[str, float]:
        part = [[rows[i] for i in places] for rows in pair]
        step = [list(rows) * repeats for rows in pair]
        return rehearse(model, loss, part, step, context.seed, scale)[1]

    def unshared(*places: int) -> dict[str, float]:
        """Each term without its means over the step, which halve exactly if the step doubles."""
        with torch.random.fork_rng(devices=[]):  # So that a loss which draws noise repeats it.
            halved = terms(*places, scale=0.5, repeats=2)
        return {name: 2 * halved[name] - own for name, own in terms(*places, scale=0.5).items()}

    split = sum(value for place in range(2) for value in terms(place).values())
    if abs(split - whole) > 0.05 * abs(whole) + (0.05 if model.bf16 else 1e-3):
        raise BadInput(
            f"the loss of two rows is {whole:.4g} together and {split:.4g} apart, {advice}"
        )
    # The sum hides parts that are small or cancel, and a distance from the reference starts at 0.
    once, twice = unshared(0), unshared(0, 0)
    for name, value in once.items():
        if abs(value) > 1e-6 and abs(twice[name] - value) < 0.02 * abs(value):
            raise BadInput(
                f"part of the loss's term '{name}' is the same for one row as for two, {advice}"
            )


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
