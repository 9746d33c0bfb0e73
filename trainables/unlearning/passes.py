"""Forward passes that give a loss what it reads, and nothing more."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from trainables.modeling.chat import Tokens
from trainables.modeling.language_model import Activations, LanguageModel
from trainables.unlearning.batch import Batch, Quantity

# A function of one batch a side, which returns its value or named terms that add up to it.
Loss = Callable[..., Tensor | dict[str, Tensor]]


@dataclass(frozen=True)
class Needs:
    """What a loss reads."""

    live: set[Quantity] = field(default_factory=set)
    frozen: set[tuple[int, Quantity]] = field(default_factory=set)
    """(side, quantity) of the starting model."""


def terms_of(value: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return value if isinstance(value, dict) else {"total": value}


def run(
    model: LanguageModel, rows: Sequence[Tokens], quantities: Collection[Quantity]
) -> Activations:
    blocks = [quantity for quantity in quantities if isinstance(quantity, int)]
    # The last token predicts nothing, so only its hidden state can matter.
    sequences = [row.ids if blocks else row.ids[:-1] for row in rows]
    return model.run(sequences, blocks, to_head="logprobs" in quantities)


def batches(
    model: LanguageModel,
    sides: Sequence[Sequence[Tokens]],
    step_sides: Sequence[Sequence[Tokens]],
    quantities: Collection[Quantity],
    reference: Callable[[int, Quantity], Tensor],
    seed: int,
) -> list[Batch]:
    """One pass over the rows of all sides, handed out as a batch a side."""
    found = run(model, [row for rows in sides for row in rows], quantities)

    def activations(start: int, stop: int, quantity: Quantity) -> Activations:
        if quantity not in quantities:
            raise RuntimeError(f"the loss reads {quantity!r} now, but did not on its first rows")
        return replace(found, places=found.places[start:stop])

    result, start = [], 0
    for side, (rows, step_rows) in enumerate(zip(sides, step_sides, strict=True)):
        own = partial(activations, start, start + len(rows))
        result.append(Batch(model, rows, step_rows, own, partial(reference, side), seed))
        start += len(rows)
    return result


def frozen_values(model: LanguageModel, rows: Sequence[Tokens], quantity: Quantity) -> Tensor:
    """A quantity at every labelled token of `rows`, row after row, on the CPU."""
    values: dict[int, Tensor] = {}
    with torch.no_grad(), model.autocast():
        for group in model.batches([row.ids for row in rows]):
            chosen = [rows[i] for i in group]
            whole = _read(_lazy_batch(model, chosen, chosen, Needs(), 0, 0), quantity).cpu()
            values.update(zip(group, whole.split([len(r.labels) for r in chosen]), strict=True))
    return torch.cat([values[i] for i in range(len(rows))])


def rehearse(
    model: LanguageModel,
    loss: Loss,
    sides: Sequence[Sequence[Tokens]],
    step_sides: Sequence[Sequence[Tokens]],
    seed: int,
) -> tuple[Needs, Tensor]:
    """Run a loss with the model as its own reference, and note what it reads."""
    needs = Needs()
    paired = enumerate(zip(sides, step_sides, strict=True))
    with model.autocast():
        value = loss(*(_lazy_batch(model, *rows, needs, side, seed) for side, rows in paired))
    return needs, torch.stack(list(terms_of(value).values())).sum()


def _lazy_batch(
    model: LanguageModel,
    rows: Sequence[Tokens],
    step_rows: Sequence[Tokens],
    needs: Needs,
    side: int,
    seed: int,
) -> Batch:
    def activations(quantity: Quantity) -> Activations:
        needs.live.add(quantity)
        return run(model, rows, [quantity])

    def reference(quantity: Quantity) -> Tensor:
        needs.frozen.add((side, quantity))
        return frozen_values(model, rows, quantity).to(model.device)

    return Batch(model, rows, step_rows, activations, reference, seed)


def _read(batch: Batch, quantity: Quantity) -> Tensor:
    return batch.hidden(quantity) if isinstance(quantity, int) else batch.logprobs
