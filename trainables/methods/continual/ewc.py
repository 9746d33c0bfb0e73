"""Elastic Weight Consolidation (arXiv 1612.00796)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode, Example
from trainables.method import Context, State
from trainables.modeling.forward.head import label_logprobs
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent


class Ewc(Descent):
    """Fine-tunes on NLL + (λ/2)·Σ_episodes Σ_i F_i·(θ_i − θ*_i)².

    θ* are the weights at the end of an earlier episode, and F is their Fisher information there.
    A sum of parabolas is one parabola, so only ΣF and the F-weighted mean of θ* are kept. That
    drops a constant from the penalty, and nothing from its gradient.
    """

    def __init__(self, context: Context, strength: float = 100.0, fisher_rows: int = 200) -> None:
        super().__init__(context, self._penalised_nll)
        self._strength, self._fisher_rows = strength, fisher_rows
        self._fisher: dict[str, Tensor] = {}
        self._anchors: dict[str, Tensor] = {}
        self._learned: Sequence[Example] = ()

    @classmethod
    def sides(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {"learn": episode.learn}

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if settings.train.zero_stage:
            raise BadInput("ewc reads whole weights and gradients; set train.zero_stage=0")
        return super().check(settings, episodes)

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self.close()
        device = self.context.model.device
        if state:
            saved = state.rank_state
            self._fisher = {name: value.to(device) for name, value in saved["fisher"].items()}
            self._anchors = {name: value.to(device) for name, value in saved["anchors"].items()}
        elif self._learned:
            self._add_parabola()
        self._learned = episode.learn
        super().begin(episode, state)

    def state(self) -> State:
        state = super().state()
        parabola = {"fisher": self._fisher, "anchors": self._anchors}
        return replace(state, rank_state=state.rank_state | parabola)

    def _penalised_nll(self, batch: Batch) -> dict[str, Tensor]:
        weights, nll = dict(self.context.model.module.named_parameters()), batch.nll()
        penalty = torch.zeros_like(nll)
        for name, fisher in self._fisher.items():
            penalty = penalty + (fisher * (weights[name] - self._anchors[name]).square()).sum()
        # Every row carries an equal part, so that the step counts the penalty once.
        share = batch.row_mean(torch.ones_like(batch.lengths))
        return {"learn": nll, "penalty": self._strength / 2 * share * penalty}

    def _add_parabola(self) -> None:
        """Add the parabola of the episode that has just ended."""
        named = self.context.model.module.named_parameters()
        weights = {name: weight for name, weight in named if weight.requires_grad}
        fishers = self._fisher_information(list(weights.values()))
        for name, fisher in zip(weights, fishers, strict=True):
            weight = weights[name].detach()
            self._fisher[name] = total = fisher + self._fisher.get(name, 0.0)
            share = torch.where(total > 0, fisher / total, 1.0)
            self._anchors[name] = self._anchors.get(name, weight).lerp(weight, share)

    def _fisher_information(self, weights: list[torch.nn.Parameter]) -> list[Tensor]:
        """F: the mean over rows of the squared gradient of one answer's log-likelihood."""
        model, world = self.context.model, self.context.world
        order = np.random.default_rng(self.context.seed).permutation(len(self._learned))
        chosen, sums = order[: self._fisher_rows], list(map(torch.zeros_like, weights))
        for number in chosen[world.rank :: world.size]:
            row = model.chat.encode(self._learned[number])
            labels = torch.tensor(row.labels, device=model.device)
            with model.autocast():
                states = model.run([row.ids[:-1]]).states[-len(labels) :]
                likelihood = label_logprobs(model.head, states, labels, model.vocabulary).sum()
            gradients = torch.autograd.grad(likelihood, weights, materialize_grads=True)
            for total, gradient in zip(sums, gradients, strict=True):
                total.addcmul_(gradient, gradient)
        return [world.sum_(total) / len(chosen) for total in sums]
