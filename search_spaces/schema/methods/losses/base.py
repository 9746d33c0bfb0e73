"""The settings that losses with a retain term share, under OpenUnlearning's names."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class RetainSettings(Component):
    alpha: NonNegativeFloat = 1.0
    """Weight of the retain term."""
    retain_loss: Literal["nll", "kl"] = "nll"
    """The retain term: the labels' negative log-likelihood, or the KL divergence of the model's
    predictions from the starting model's."""

    @property
    def retains_by_divergence(self) -> bool:
        """Whether the retain term reads the starting model's logits."""
        return self.retain_loss in ("kl", "js")

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        positions = 2 * train.micro_rows * rows.tokens
        return [MethodMemory(positions, copies_head=self.retains_by_divergence)]


class ForgetRetainSettings(RetainSettings):
    gamma: PositiveFloat = 1.0
    """Weight of the forget term."""


class OneSetSettings(Component):
    """A loss that reads the forget rows or the retain rows, but not both."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens)]
