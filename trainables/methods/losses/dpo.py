"""Direct Preference Optimization (arXiv 2305.18290) of a refusal over the answer, as in TOFU."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import softplus

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Continuation, Episode, Example
from trainables.method import Context
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent, Draw


def dpo(
    forget: Batch,
    retain: Batch,
    refusal: Batch,
    *,
    alpha: float,
    gamma: float,
    beta: float,
    retain_loss: str,
) -> dict[str, Tensor]:
    """γ·(2/β)·E_f −log σ(β·(r(refusal) − r(answer))) + α·NLL_r, where r = log π/π₀."""
    rejected, chosen = (b.row_sums(b.logprobs - b.reference_logprobs) for b in (forget, refusal))
    return {
        "forget": gamma * 2 / beta * forget.row_mean(softplus(beta * (rejected - chosen))),
        "retain": alpha * retain.loss(retain_loss),
    }


class Dpo(Descent):
    """A question keeps its refusal in every epoch and trial, so π₀ is computed once a sweep."""

    def __init__(self, context: Context, refusals: Sequence[str], **weights: Any) -> None:
        super().__init__(context, partial(dpo, **weights))
        self._refusals = refusals

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        forget = (row for episode in episodes for row in episode.forget)
        if any(isinstance(row, Continuation) and not row.question for row in forget):
            raise BadInput("dpo needs questions to refuse, but the forget rows are text; use npo")
        return {}

    def rows(self, episode: Episode) -> list[Sequence[Example]]:
        return [*super().rows(episode), list(map(self._with_refusal, episode.forget))]

    def draw(self, numbers: list[int]) -> Draw:
        return [*super().draw(numbers)[:2], numbers]

    def _with_refusal(self, row: Example) -> Example:
        refusal = self._refusals[zlib.crc32(row.question.encode()) % len(self._refusals)]
        return replace(row, answer=f" {refusal}" if isinstance(row, Continuation) else refusal)
