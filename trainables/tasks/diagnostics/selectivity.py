"""Block selectivity (Spectral Unlearning, figure 5). Each function gives a value for each block."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from search_spaces.schema.tasks.diagnostics.selectivity import SelectivitySettings
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import encode_in_pieces
from trainables.modeling.scoring.labels import label_indices, logprobs
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask
from trainables.tasks.diagnostics.rows import only_episode, sampled_sides


class Selectivity(BuiltInTask[SelectivitySettings]):
    """Compares a winner with Original block by block, in metrics named `quantity/block`."""

    settings_class = SelectivitySettings

    def check(self, source: ModelSource) -> None:
        only_episode(self.benchmark)

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        if done:
            return
        original, trained = target.load_original(), target.load()
        sides = {
            side: [p for row in rows for p in encode_in_pieces(row, original.chat, original.window)]
            for side, rows in sampled_sides(self.benchmark, self.settings.rows).items()
        }
        size = self.context.settings.train.micro_rows
        curves = {"weight_change": weight_change(trained, original)}
        curves |= {f"{s}_drift": drift(trained, original, rows, size) for s, rows in sides.items()}
        del trained  # The gradients take as much memory.
        forget, retain = (nll_gradients(original, rows, size) for rows in sides.values())
        curves["forget_gradient"] = [float(gradient.double().norm()) for gradient in forget]
        curves["gradient_conflict"] = [
            float(1 - torch.cosine_similarity(f.double(), r.double(), 0, eps=1e-30))
            for f, r in zip(forget, retain, strict=True)
        ]
        yield TaskResult(
            {f"{k}/{i}": v for k, curve in curves.items() for i, v in enumerate(curve)}
        )


@torch.no_grad()
def weight_change(trained: LanguageModel, original: LanguageModel) -> list[float]:
    """The mean of |W − W₀| over all of a block's parameters."""
    changes = (
        parameters_to_vector(new.parameters()) - parameters_to_vector(old.parameters())
        for new, old in zip(trained.blocks, original.blocks, strict=True)
    )
    return [float(change.abs().mean(dtype=torch.float64)) for change in changes]


@torch.no_grad()
def drift(
    trained: LanguageModel, original: LanguageModel, rows: Sequence[Tokens], size: int
) -> list[float]:
    """The mean of ‖h − h₀‖ over the labelled tokens, where h is a block's output.

    Never under autocast, whose rounding is as large as a small drift.
    """
    blocks = range(len(original.blocks))

    def outputs(model: LanguageModel, batch: Sequence[Tokens]) -> list[Tensor]:
        activations = model.run([row.ids for row in batch], blocks, to_head=False)
        places = label_indices(batch, activations.token_indices)
        return [activations.blocks[block][places] for block in blocks]

    sums = np.zeros(len(blocks))
    for batch in _batches(rows, size):
        pairs = zip(outputs(trained, batch), outputs(original, batch), strict=True)
        sums += [float((new - old).norm(dim=-1).sum()) for new, old in pairs]
    return (sums / sum(len(row.labels) for row in rows)).tolist()


def nll_gradients(model: LanguageModel, rows: Sequence[Tokens], size: int) -> list[Tensor]:
    """The gradient of the mean NLL of the labelled tokens, flat and on the CPU."""
    model.module.requires_grad_(False)
    model.blocks.requires_grad_(True)
    tokens = sum(len(row.labels) for row in rows)
    for batch in _batches(rows, size):
        with model.autocast():
            log_probabilities = logprobs(model, batch)
        (-log_probabilities.sum() / tokens).backward()
    gradients = [
        parameters_to_vector(
            torch.zeros_like(p) if p.grad is None else p.grad for p in block.parameters()
        ).cpu()
        for block in model.blocks
    ]
    model.module.zero_grad()
    return gradients


def _batches(rows: Sequence[Tokens], size: int) -> list[Sequence[Tokens]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
