"""Representation Misdirection for Unlearning (The WMDP Benchmark, arXiv 2403.03218)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import TrialSettings
from trainables.method import Context
from trainables.modeling.language_model import decoder_blocks
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent


def rmu(
    forget: Batch,
    retain: Batch,
    alpha: float = 1.0,
    block: int = 7,
    steering: float = 2.0,
    retain_loss: str = "hidden",
) -> dict[str, Tensor]:
    """E_f‖h − c·u‖² + α·E_r‖h − h₀‖², where u is a random unit vector that the seed fixes."""
    hidden = forget.hidden(block)
    direction = torch.rand(hidden.shape[-1], generator=torch.Generator().manual_seed(forget.seed))
    target = (steering * direction / direction.norm()).to(hidden)
    forget_term = _mean_square(forget, hidden - target)
    if retain_loss != "hidden":
        return {"forget": forget_term, "retain": alpha * retain.loss(retain_loss)}
    drift = retain.hidden(block) - retain.reference_hidden(block)
    return {"forget": forget_term, "retain": alpha * _mean_square(retain, drift)}


class Rmu(Descent):
    """`rmu`, with a check that its block exists and that something before its output trains."""

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context, partial(rmu, **settings))

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        block, blocks = settings.method.arguments["block"], decoder_blocks(module)
        if block >= len(blocks):
            name = settings.model.original or settings.model.base
            raise BadInput(
                f"method.block is {block}, but {name} has {len(blocks)} blocks; "
                f"choose one from 0 to {len(blocks) - 1}"
            )
        earlier = torch.nn.ModuleList([module.get_input_embeddings(), *blocks[: block + 1]])
        if not any(parameter.requires_grad for parameter in earlier.parameters()):
            raise BadInput(f"train chooses no weight that block {block} depends on; choose some")


def _mean_square(batch: Batch, differences: Tensor) -> Tensor:
    """(tokens, features) → the mean over features, then over a row's tokens, then over rows."""
    return batch.row_mean(batch.row_sums(differences.square().mean(-1)) / batch.lengths)
