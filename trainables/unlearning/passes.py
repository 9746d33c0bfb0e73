"""Forward passes that compute what a loss reads, and nothing more.

A *side* is one of the loss's arguments, such as the forget rows, and is known by its position.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import Head
from trainables.modeling.language_model import Activations, LanguageModel
from trainables.unlearning.batch import Batch, Logged, Quantity
from trainables.unlearning.tree_attention import attention_in_blocks

# A loss takes one batch for each side. It returns its value, or named terms that add up to it.
LossValue = Tensor | Mapping[str, Tensor | Logged]
Loss = Callable[..., LossValue]


@dataclass(frozen=True)
class LossTrace:
    """What a loss was seen to read in a dry run."""

    live: set[Quantity] = field(default_factory=set)
    """The quantities of the model that is being trained."""
    reference: set[tuple[int, Quantity]] = field(default_factory=set)
    """The quantities of the starting model, as (side, quantity)."""
    sides: set[int] = field(default_factory=set)
    """The sides whose rows the model that is being trained is run on."""


def loss_terms(value: LossValue) -> dict[str, Tensor]:
    if not isinstance(value, Mapping):
        return {"total": value}
    return {name: term for name, term in value.items() if not isinstance(term, Logged)}


def logged_terms(value: LossValue) -> dict[str, Tensor]:
    named = value.items() if isinstance(value, Mapping) else ()
    return {name: term.share for name, term in named if isinstance(term, Logged)}


def _forward(
    model: LanguageModel, rows: Sequence[Tokens], quantities: Collection[Quantity]
) -> Activations:
    blocks = [quantity for quantity in quantities if isinstance(quantity, int)]
    for block in blocks:
        if not -(count := len(model.blocks)) <= block < count:
            raise BadInput(
                f"the loss reads the output of block {block}, but the model has {count} blocks; "
                f"choose one from 0 to {count - 1}"
            )
    # The last token predicts nothing, so only its hidden state can matter.
    sequences = [row.ids if blocks else row.ids[:-1] for row in rows]
    with attention_in_blocks(model):
        return model.run(sequences, blocks, to_head="logprobs" in quantities)


def build_batches(
    model: LanguageModel,
    sides: Sequence[Sequence[Tokens]],
    step_sides: Sequence[Sequence[Tokens]],
    quantities: Collection[Quantity],
    reference: Callable[[int, Quantity], Tensor],
    seed: int,
    shared_sides: Collection[int] = (),
    reference_head: Head | None = None,
) -> list[Batch]:
    """One batch for each side of a micro-batch. `step_sides` are the rows of the whole step.

    The `shared_sides`, or all if none are named, go through the model in one forward pass. Any
    other side gets a pass only if the loss reads it.
    """
    joined = sorted(shared_sides or range(len(sides)))
    shared = _forward(model, [row for side in joined for row in sides[side]], quantities)
    separate = cache(lambda side: _forward(model, sides[side], quantities))

    def activations(side: int, quantity: Quantity) -> Activations:
        if quantity not in quantities:
            raise RuntimeError(f"the loss reads {quantity!r} now, but did not on its first rows")
        if side not in joined:
            return separate(side)
        start = sum(len(sides[other]) for other in joined if other < side)
        return replace(shared, token_indices=shared.token_indices[start : start + len(sides[side])])

    return [
        Batch(model, *rows, partial(activations, i), partial(reference, i), seed, reference_head)
        for i, rows in enumerate(zip(sides, step_sides, strict=True))
    ]


def reference_values(model: LanguageModel, rows: Sequence[Tokens], quantity: Quantity) -> Tensor:
    """A quantity at every labelled token of `rows`, row after row, on the CPU."""
    values: dict[int, Tensor] = {}
    with torch.no_grad(), model.autocast():
        for group in model.batches([row.ids for row in rows]):
            chosen = [rows[i] for i in group]
            joined = _read_quantity(lazy_batch(model, chosen, chosen), quantity).cpu()
            values.update(zip(group, joined.split([len(r.labels) for r in chosen]), strict=True))
    return torch.cat([values[i] for i in range(len(rows))])


def dry_run(
    model: LanguageModel,
    loss: Loss,
    sides: Sequence[Sequence[Tokens]],
    step_sides: Sequence[Sequence[Tokens]],
    seed: int,
    scale: float = 1.0,
) -> tuple[LossTrace, dict[str, float]]:
    """Call the loss without training, and return what it read and the values of its terms.

    The model stands in for the starting model, whose values are multiplied by `scale`.
    """
    trace = LossTrace()
    batches = [
        lazy_batch(model, rows, step_rows, seed, trace, side, scale)
        for side, (rows, step_rows) in enumerate(zip(sides, step_sides, strict=True))
    ]
    with model.autocast():
        value = loss(*batches)
    for name, term in loss_terms(value).items():
        if not isinstance(term, Tensor) or term.numel() != 1:
            found = (
                f"has the shape {list(term.shape)}" if isinstance(term, Tensor) else "is no tensor"
            )
            raise BadInput(
                f"the loss's term '{name}' {found}; return tensors of one number each, "
                "such as the results of `token_mean` and `row_mean`"
            )
    return trace, {name: float(term) for name, term in loss_terms(value).items()}


def lazy_batch(
    model: LanguageModel,
    rows: Sequence[Tokens],
    step_rows: Sequence[Tokens],
    seed: int = 0,
    trace: LossTrace | None = None,
    side: int = 0,
    scale: float = 1.0,
) -> Batch:
    """A batch that runs the model for each quantity as it is read, and notes that in `trace`."""
    trace = trace or LossTrace()

    def activations(quantity: Quantity) -> Activations:
        trace.live.add(quantity)
        trace.sides.add(side)
        return _forward(model, rows, [quantity])

    def reference(quantity: Quantity) -> Tensor:
        trace.reference.add((side, quantity))
        return scale * reference_values(model, rows, quantity).to(model.device)

    return Batch(model, rows, step_rows, activations, reference, seed)


def _read_quantity(batch: Batch, quantity: Quantity) -> Tensor:
    if isinstance(quantity, int):
        return batch.hidden(quantity)
    return batch.states() if quantity == "states" else batch.logprobs
