"""Hope-Attention (Nested Learning, arXiv 2512.24695), reduced to its update rule."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from search_spaces.errors import BadInput
from search_spaces.schema.methods.continual.hope import MLP_WEIGHTS, HopeSettings
from search_spaces.schema.sweep import CellSettings, TrialSettings
from trainables.interfaces import Episode, Example
from trainables.method import Context, State
from trainables.modeling.language_model import decoder_blocks
from trainables.training.checks import refuse_short_episodes
from trainables.training.stream import StreamMethod


class Hope(StreamMethod):
    """Fine-tunes the decoder blocks' MLPs, each level of them at its own interval (Eq. 71).

    The model's parameters are always the running weights, at which gradients are taken and tests
    are run. The optimizer moves a pending copy, which is swapped in for the time of its step. When
    a level is due, its running weights move by its share of the pending steps.
    """

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        self._settings, module = HopeSettings(**arguments), context.model.module
        levels = mlp_levels(module, len(self._settings.active_intervals))
        module.requires_grad_(False)
        self._levels = [
            [(weight.requires_grad_(), weight.detach().clone()) for weight in level]
            for level in levels
        ]
        """For each level, pairs of a running weight and its pending copy."""
        self._pairs = [pair for level in self._levels for pair in level]

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if settings.train.zero_stage:
            raise BadInput("hope keeps a copy of whole weights; set train.zero_stage=0")
        fastest = HopeSettings(**settings.method.arguments).active_intervals[0]
        refuse_short_episodes(settings.train, episodes, fastest)
        return {}

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        mlp_levels(module, len(HopeSettings(**settings.method.arguments).active_intervals))

    def begin(self, episode: Episode, state: State | None = None) -> None:
        super().begin(episode, state)
        if state:
            for (_, pending), saved in zip(self._pairs, state.rank_state["pending"], strict=True):
                pending.copy_(saved)
        self._engine.optimizer.register_step_pre_hook(self._swap)
        self._engine.optimizer.register_step_post_hook(self._swap)

    @torch.no_grad()
    def after_batch(self, rows: Sequence[Example], last_epoch: bool) -> None:
        schedule = self._levels, self._settings.active_intervals, self._settings.shares
        for level, interval, share in zip(*schedule, strict=True):
            for running, pending in level if self.batches % interval == 0 else ():
                pending.copy_(running.lerp_(pending, share))

    def state(self) -> State:
        state, pending = super().state(), [pending for _, pending in self._pairs]
        return State(state.weights, state.rank_state | {"pending": pending})

    @torch.no_grad()
    def _swap(self, *_: Any) -> None:
        for running, pending in self._pairs:
            held = running.clone()
            running.copy_(pending)
            pending.copy_(held)


def mlp_levels(module: Any, count: int) -> list[list[nn.Parameter]]:
    """The trainable MLP weights of each level. Of N blocks with any, block b joins ⌊b·count/N⌋."""
    by_block = (
        [
            p
            for name, p in block.named_parameters()
            if p.requires_grad and re.search(MLP_WEIGHTS, name)
        ]
        for block in decoder_blocks(module)
    )
    if not (mlps := list(filter(None, by_block))):
        raise BadInput(
            "hope trains the decoder blocks' MLPs (mlp, feed_forward, or fc1 and fc2), and none "
            "can train here; choose a model that has them, and let train.weights or train.lora "
            "reach them"
        )
    if len(mlps) < count:
        raise BadInput(
            f"hope needs a block for each of its {count} levels, but only {len(mlps)} have an MLP "
            "that trains; lower method.levels"
        )
    levels: list[list[nn.Parameter]] = [[] for _ in range(count)]
    for block, weights in enumerate(mlps):
        levels[block * count // len(mlps)] += weights
    return levels
