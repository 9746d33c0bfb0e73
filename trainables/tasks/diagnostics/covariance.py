"""Covariance alignment (Spectral Unlearning, figure 2)."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.diagnostics.covariance import CovarianceSettings
from trainables.engines.base import Engine
from trainables.methods.factory import build_method
from trainables.modeling.checks.models import checked_meta_model
from trainables.modeling.language_model import decoder_blocks
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.optim.routing import Recipe
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.diagnostics.alignment import alignments
from trainables.tasks.diagnostics.replay import Replay, ReplayingTask

_PROJECTIONS = {
    "output": r"(o_proj|out_proj|(attn|attention)\.(dense|c_proj))\.weight$",
    "up": r"(up_proj|dense_h_to_4h|c_fc|fc1|fc_in)\.weight$",
    "down": r"(down_proj|dense_4h_to_h|mlp\.c_proj|fc2|fc_out)\.weight$",
}


class _GradientRecorder(torch.optim.Optimizer):
    """An optimizer that moves no weight, and keeps the first `count` gradients of `watched`."""

    def __init__(self, params: Any, watched: dict[str, nn.Parameter], count: int) -> None:
        super().__init__(params, {})
        self._watched, self._count = watched, count
        self.samples: list[dict[str, Tensor]] = []

    def step(self, closure: Any = None) -> Any:
        if len(self.samples) < self._count:
            gradients: dict[str, Any] = {name: p.grad for name, p in self._watched.items()}
            self.samples.append({name: grad.clone() for name, grad in gradients.items()})


class _GradientSampler:
    """A second copy of the method on the same model, which takes gradients but no steps."""

    def __init__(self, task: "Covariance", replay: Replay) -> None:
        self._replay, self._count = replay, task.settings.samples
        self._watched = task.projections(replay.model.module)
        # An epoch has at least one step, so the sampler's schedule never runs out.
        train = task.trial.train.model_copy(update={"epochs": self._count * task.units})
        context = replace(replay.context, train=train, build_engine=self._engine)
        self.method = build_method(task.trial.method, context)
        # A loss may have state, such as PDU's multiplier, which must be the trial's own.
        self.method.loss_function = replay.method.loss_function  # type: ignore[attr-defined]

    def gradients(self) -> dict[str, Tensor]:
        """(samples, rows, columns) of each projection, clipped as the optimizer would get them."""
        with torch.random.fork_rng():
            while len(self._recorder.samples) < self._count:
                self.method.advance()
        samples, self._recorder.samples = self._recorder.samples, []
        return {name: torch.stack([sample[name] for sample in samples]) for name in self._watched}

    def _engine(self) -> Engine:
        context = self._replay.context
        trained = [p for p in context.model.module.parameters() if p.requires_grad]
        options = {"watched": self._watched, "count": self._count}
        recipe = Recipe(_GradientRecorder, [{"params": trained}], options)
        engine = Engine(context.model, recipe, context.train, context.world)
        self._recorder: _GradientRecorder = engine.optimizer
        return engine


class Covariance(ReplayingTask[CovarianceSettings]):
    """Samples gradients along training, and gives `alignments` as `projection/approximation`."""

    settings_class = CovarianceSettings

    @property
    def every(self) -> int:
        return self.settings.every

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        with self.replay(target) as replay:
            sampler = _GradientSampler(self, replay)
            with closing(sampler.method):
                # Before any step, so that its loss too takes Original as the reference.
                sampler.method.begin(self.episode(replay.model))
                for point in replay.points():
                    if point.epoch not in self.measured_epochs:
                        continue
                    # Also where the result is stored, so that later points draw the same batches.
                    gradients = sampler.gradients()
                    if point.epoch in self.measured_epochs[done:]:
                        yield TaskResult(_metrics(gradients), epoch=point.epoch)

    def check(self, source: ModelSource) -> None:
        super().check(source)
        module = checked_meta_model(source)
        with prepare_for_training(module, self.trial.train, seed=0):
            if (last := self.trial.method.last_block) is not None:
                decoder_blocks(module)[last + 1 :].requires_grad_(False)
            self.projections(module)

    def projections(self, module: Any) -> dict[str, nn.Parameter]:
        """The chosen block's output, up and down projections, where they train."""
        trained = {
            number: projections
            for number, block in enumerate(decoder_blocks(module))
            if (projections := _trained_projections(block))
        }
        if not trained:
            raise BadInput(
                "covariance needs a block's output, up or down projection to train as a whole "
                "matrix, and none does; switch it off, or train without an adapter"
            )
        chosen = self.settings.block
        if chosen is not None and chosen not in trained:
            raise BadInput(
                f"diagnostics.covariance.block is {chosen}, which does not train; "
                f"choose from {', '.join(map(str, trained))}"
            )
        return trained[list(trained)[len(trained) // 2] if chosen is None else chosen]


def _trained_projections(block: nn.Module) -> dict[str, nn.Parameter]:
    return {
        projection: parameter
        for name, parameter in block.named_parameters()
        for projection, pattern in _PROJECTIONS.items()
        if parameter.requires_grad and re.search(pattern, name) and "expert" not in name
    }


def _metrics(gradients: dict[str, Tensor]) -> dict[str, float]:
    """A projection without any gradient has no cosine, and is left out."""
    return {
        f"{projection}/{name}": cosine
        for projection, samples in gradients.items()
        if samples.any()
        for name, cosine in alignments(samples).items()
    }
