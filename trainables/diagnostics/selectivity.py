"""Block selectivity (Spectral Unlearning, figure 5). Each function gives a value for each block."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from search_spaces import diagnostics
from trainables.diagnostics.rows import only_episode, sampled_sides
from trainables.downstream.task import Finding, Subject, Task
from trainables.modeling.chat import Tokens
from trainables.modeling.labels import label_places, logprobs
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.pieces import token_pieces
from trainables.store.records import Source


class Selectivity(Task[diagnostics.Selectivity]):
    @property
    def units(self) -> int:
        return 1

    def check(self, source: Source) -> None:
        only_episode(self.benchmark)

    def findings(self, subject: Subject, done: int) -> Iterator[Finding]:
        if done:
            return
        original, trained = subject.load_original(), subject.load()
        sides = {
            side: [p for row in rows for p in token_pieces(row, original.chat, original.window)]
            for side, rows in sampled_sides(self.benchmark, self.settings.rows).items()
        }
        size = self.trial.train.micro_rows
        curves = {"weight_change": weight_change(trained, original)}
        curves |= {f"{s}_drift": drift(trained, original, rows, size) for s, rows in sides.items()}
        del trained  # The gradients take as much memory.
        forget, retain = (nll_gradients(original, rows, size) for rows in sides.values())
        curves["forget_gradient"] = [float(each.double().norm()) for each in forget]
        curves["gradient_conflict"] = [
            float(1 - torch.cosine_similarity(f.double(), r.double(), 0, eps=1e-30))
            for f, r in zip(forget, retain, strict=True)
        ]
        yield Finding({f"{k}/{i}": v for k, curve in curves.items() for i, v in enumerate(curve)})


@torch.no_grad()
def weight_change(trained: LanguageModel, original: LanguageModel) -> list[float]:
    """The mean of |W − W₀| over all of a block's parameters."""
    return [
        float(
            (parameters_to_vector(new.parameters()) - parameters_to_vector(old.parameters()))
            .abs()
            .mean(dtype=torch.float64)
        )
        for new, old in zip(trained.blocks, original.blocks, strict=True)
    ]


@torch.no_grad()
def drift(
    trained: LanguageModel, original: LanguageModel, rows: Sequence[Tokens], size: int
) -> list[float]:
    """The mean of ‖h − h₀‖ over the labelled tokens, where h is a block's output.

    Never under autocast, whose rounding is as large as a small drift.
    """
    blocks = range(len(original.blocks))

    def outputs(model: LanguageModel, batch: Sequence[Tokens]) -> list[Tensor]:
        found = model.run([row.ids for row in batch], blocks, to_head=False)
        places = label_places(batch, found.places)
        return [found.blocks[block][places] for block in blocks]

    sums = np.zeros(len(blocks))
    for batch in _parts(rows, size):
        pairs = zip(outputs(trained, batch), outputs(original, batch), strict=True)
        sums += [float((new - old).norm(dim=-1).sum()) for new, old in pairs]
    return (sums / sum(len(row.labels) for row in rows)).tolist()


def nll_gradients(model: LanguageModel, rows: Sequence[Tokens], size: int) -> list[Tensor]:
    """The gradient of the mean NLL of the labelled tokens, flat and on the CPU."""
    model.module.requires_grad_(False)
    model.blocks.requires_grad_(True)
    tokens = sum(len(row.labels) for row in rows)
    for batch in _parts(rows, size):
        with model.autocast():
            found = logprobs(model, batch)
        (-found.sum() / tokens).backward()
    gradients = [
        parameters_to_vector(
            torch.zeros_like(p) if p.grad is None else p.grad for p in block.parameters()
        ).cpu()
        for block in model.blocks
    ]
    model.module.zero_grad()
    return gradients


def _parts(rows: Sequence[Tokens], size: int) -> list[Sequence[Tokens]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
