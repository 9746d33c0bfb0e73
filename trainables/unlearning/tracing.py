"""A dry run of a loss on two rows, to learn what it reads and to catch a wrong reduction."""

from collections.abc import Sequence

import torch

from search_spaces.errors import BadInput
from trainables.method import Context
from trainables.modeling.chat.encoder import Tokens
from trainables.unlearning.passes import Loss, LossTrace, dry_run


def trace_loss(context: Context, loss: Loss, sides: Sequence[Sequence[Tokens]]) -> LossTrace:
    """Find what the loss reads, and freeze the weights that it cannot depend on.

    Training then computes only those quantities. A loss that reads only a block's output, as RMU
    does, runs neither the later blocks nor the head.
    """
    model, train = context.model, context.train
    pair = [[rows[0], rows[-1]] for rows in sides]
    with torch.no_grad():
        trace, whole = dry_run(model, loss, pair, pair, context.seed)
        if context.world.size > 1 or train.micro_batch_size:
            _check_additive(context, loss, pair, sum(whole.values()))
    if not trace.live:
        raise BadInput(
            "the loss reads nothing of the model in training; use `logprobs` or `hidden`"
        )
    if "logprobs" not in trace.live:
        last_block = max(int(block) % len(model.blocks) for block in trace.live)
        _freeze_beyond(context, last_block, pair[0][0])
    if not any(parameter.requires_grad for parameter in model.module.parameters()):
        raise BadInput("the loss depends on none of the weights chosen; change train.weights")
    return trace


def _check_additive(
    context: Context, loss: Loss, pair: Sequence[Sequence[Tokens]], whole: float
) -> None:
    """Refuse a loss whose values on the parts of a step do not add up to its `whole` value."""
    model = context.model
    advice = "so results would depend on workers; average with `token_mean` or `row_mean`"

    def terms(*indices: int, scale: float = 1.0, repeats: int = 1) -> dict[str, float]:
        part = [[rows[i] for i in indices] for rows in pair]
        step = [list(rows) * repeats for rows in pair]
        return dry_run(model, loss, part, step, context.seed, scale)[1]

    def without_step_means(*indices: int) -> dict[str, float]:
        """Each term less its `token_mean`s and `row_mean`s, which halve if the step doubles."""
        with torch.random.fork_rng(devices=[]):  # So that a loss which draws noise repeats it.
            halved = terms(*indices, scale=0.5, repeats=2)
        plain = terms(*indices, scale=0.5)
        return {name: 2 * halved[name] - value for name, value in plain.items()}

    split = sum(value for index in range(2) for value in terms(index).values())
    if abs(split - whole) > 0.05 * abs(whole) + (0.05 if model.bf16 else 1e-3):
        raise BadInput(
            f"the loss of two rows is {whole:.4g} together and {split:.4g} apart, {advice}"
        )
    # That test misses a `.mean()` that is small, or that is a distance from the reference and so
    # starts at 0. So each term is also tested by itself, with the reference's values halved.
    once, twice = without_step_means(0), without_step_means(0, 0)
    for name, value in once.items():
        if abs(value) > 1e-6 and abs(twice[name] - value) < 0.02 * abs(value):
            raise BadInput(
                f"part of the loss's term '{name}' is the same for one row as for two, {advice}"
            )


def _freeze_beyond(context: Context, block: int, row: Tokens) -> None:
    """Freeze what `block`'s output does not depend on, which would else decay and hold state."""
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
