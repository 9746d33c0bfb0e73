"""Taking the outputs of one model's decoder blocks, and letting another model go on from them.

Only the positions that predict a row's labels are read or replaced. A row's *states* at a block
are (labels, features), on the CPU. Models are loaded one at a time, so only one need fit in memory.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from search_spaces.errors import BadInput
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import label_logprobs, upcast
from trainables.modeling.forward.packing import BatchLayout
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.labels import label_indices


@dataclass(frozen=True)
class BlockStates:
    """One model's states of some rows, at blocks spread evenly over its depth."""

    rows: Sequence[Tokens]
    blocks: list[int]
    """Counted from 0, and ending in the last. A shallow model may repeat some."""
    states: dict[int, list[Tensor]]
    shape: tuple[Any, ...]

    @classmethod
    @torch.no_grad()
    def of(cls, model: LanguageModel, rows: Sequence[Tokens], count: int) -> Self:
        blocks = [math.ceil(len(model.blocks) * (i + 1) / count) - 1 for i in range(count)]
        states = {block: [torch.empty(0)] * len(rows) for block in blocks}
        for batch in model.batches([row.ids[:-1] for row in rows]):
            with model.autocast():
                run = model.run([rows[i].ids[:-1] for i in batch], list(states), to_head=False)
            for block, output in run.blocks.items():
                for i, indices in zip(batch, run.token_indices, strict=True):
                    states[block][i] = upcast(output[label_indices([rows[i]], [indices])]).cpu()
        return cls(rows, blocks, states, _shape(model))

    def check_fits(self, original: LanguageModel, rows: Sequence[Tokens], name: str) -> None:
        """`rows` are the same rows, as Original encodes them."""
        if self.shape != _shape(original) or list(self.rows) != list(rows):
            raise BadInput(
                f"{name} has another architecture or tokenizer than Original, which so cannot read "
                "its hidden states; use models that come from one base model"
            )


@torch.no_grad()
def patched_logprobs(
    model: LanguageModel,
    rows: Sequence[Tokens],
    block: int | None = None,
    states: Sequence[Tensor] = (),
) -> np.ndarray:
    """(rows,): each row's mean log-probability of its labels, with `states` as `block`'s output."""
    means = np.empty(len(rows))
    for group, layout in _passes(model, rows):
        chosen = [rows[i] for i in group]
        at = torch.from_numpy(label_indices(chosen, layout.token_indices)).to(model.device)
        patch: AbstractContextManager[Any] = nullcontext()
        if block is not None:
            patch = _replacing(model, block, torch.cat([states[i] for i in group]), at)
        with patch, model.autocast():
            final = model.forward(**layout.inputs, use_cache=False).flatten(0, 1)[at]
            labels = labels_of(chosen).to(model.device)
            logprobs = label_logprobs(model.head, final, labels, model.vocabulary)
        means[group] = row_means(logprobs, chosen)
    return means


def read_out(model: LanguageModel, states: Tensor, labels: Tensor) -> Tensor:
    """(labels,): log p(label) if the last block had put out `states`. It is differentiable.

    The model runs on one token, whose last state these replace. So they meet whatever its
    architecture does after the blocks, such as a norm, the head, and a cap on the logits.
    """
    with _replacing(model, -1, states), model.autocast():
        final = model.forward(input_ids=labels[None, :1], use_cache=False).flatten(0, 1)
        return label_logprobs(model.head, final, labels.to(model.device), model.vocabulary)


def labels_of(rows: Sequence[Tokens]) -> Tensor:
    return torch.tensor([label for row in rows for label in row.labels])


def row_means(values: Tensor, rows: Sequence[Tokens]) -> list[float]:
    """The mean of each row's part of `values`, which has an entry for every label."""
    return [float(part.mean()) for part in values.cpu().split([len(row.labels) for row in rows])]


def _replacing(
    model: LanguageModel, block: int, states: Tensor, at: Tensor | None = None
) -> AbstractContextManager[Any]:
    """Within this, `states` are the block's output at the flat positions `at`, or all of it."""

    def replace(_module: Any, _inputs: Any, output: Any) -> Any:
        old = output if isinstance(output, Tensor) else output[0]
        new = states.to(old)[None]
        if at is not None:
            new = old.flatten(0, 1).index_put((at,), new[0]).view(old.shape)
        return new if isinstance(output, Tensor) else (new, *output[1:])

    return model.blocks[block].register_forward_hook(replace)


def _passes(
    model: LanguageModel, rows: Sequence[Tokens]
) -> Iterator[tuple[list[int], BatchLayout]]:
    """The rows of each forward pass, in which no row's patch falls on another's prompt."""
    sequences = [row.ids[:-1] for row in rows]
    for batch in model.batches(sequences):
        for part in model.pass_groups([sequences[i] for i in batch]):
            group = [batch[i] for i in part]
            layout = model.layout([sequences[i] for i in group])
            chosen, indices = [rows[i] for i in group], layout.token_indices
            prompts = [at[: row.prompt_length - 1] for row, at in zip(chosen, indices, strict=True)]
            # Rows share a prefix, and one turn of a conversation is in the prompt of the next.
            if np.isin(label_indices(chosen, indices), np.concatenate(prompts)).any():
                yield from (([i], model.layout([sequences[i]])) for i in group)
            else:
                yield group, layout


def _shape(model: LanguageModel) -> tuple[Any, ...]:
    width = model.module.get_input_embeddings().weight.shape[1]
    return model.module.config.model_type, len(model.blocks), width
