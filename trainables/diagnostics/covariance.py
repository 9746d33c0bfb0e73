"""Covariance alignment (Spectral Unlearning, figure 2)."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces import diagnostics
from search_spaces.errors import BadInput
from trainables.diagnostics.alignment import alignments
from trainables.diagnostics.replay import Replay, ReplayingTask
from trainables.downstream.task import Finding, Subject
from trainables.engines.plain import Engine
from trainables.method_factory import build_method
from trainables.modeling.checks import checked_outline
from trainables.modeling.language_model import decoder_blocks
from trainables.modeling.trainable_weights import prepared_for_training
from trainables.optim.routing import Recipe
from trainables.store.records import Source

_PROJECTIONS = {
    "output": r"(o_proj|out_proj|(attn|attention)\.(dense|c_proj))\.weight$",
    "up": r"(up_proj|dense_h_to_4h|c_fc|fc1|fc_in)\.weight$",
    "down": r"(down_proj|dense_4h_to_h|mlp\.c_proj|fc2|fc_out)\.weight$",
}


class _Recorder(torch.optim.Optimizer):
    """Moves no weight, and keeps the first `count` gradients of some."""

    def __init__(self, params: Any, watched: dict[str, nn.Parameter], count: int) -> None:
        super().__init__(params, {})
        self._watched, self._count = watched, count
        self.samples: list[dict[str, Tensor]] = []

    def step(self, closure: Any = None) -> Any:
        if len(self.samples) < self._count:
            gradients: dict[str, Any] = {name: p.grad for name, p in self._watched.items()}
            self.samples.append({name: each.clone() for name, each in gradients.items()})


class _Probe:
    """The method once more, on the same model, taking the gradients of its loss but no steps."""

    def __init__(self, task: "Covariance", replay: Replay) -> None:
        self._replay, self._count = replay, task.settings.samples
        self._watched = task.projections(replay.model.module)
        # An epoch has at least one step, so the probe's schedule never runs out.
        train = task.trial.train.model_copy(update={"epochs": self._count * task.units})
        context = replace(replay.context, train=train, build_engine=self._engine)
        self.method = build_method(task.trial.method, context)
        # A loss may have state, such as PDU's multiplier, which must be the trial's own.
        self.method._loss = replay.method._loss  # type: ignore[attr-defined]

    def gradients(self) -> dict[str, Tensor]:
        """(samples, rows, columns) of each projection, clipped as the optimizer would get them."""
        with torch.random.fork_rng():
            while len(self._recorder.samples) < self._count:
                self.method.advance()
        samples, self._recorder.samples = self._recorder.samples, []
        return {name: torch.stack([each[name] for each in samples]) for name in self._watched}

    def _engine(self) -> Engine:
        context = self._replay.context
        trained = [p for p in context.model.module.parameters() if p.requires_grad]
        options = {"watched": self._watched, "count": self._count}
        recipe = Recipe(_Recorder, [{"params": trained}], options)
        engine = Engine(context.model, recipe, context.train, context.world)
        self._recorder: _Recorder = engine.optimizer
        return engine


class Covariance(ReplayingTask[diagnostics.Covariance]):
    @property
    def every(self) -> int:
        return self.settings.every

    def findings(self, subject: Subject, done: int) -> Iterator[Finding]:
        with self.replay(subject) as replay:
            probe = _Probe(self, replay)
            with closing(probe.method):
                # Before any step, so that its loss too takes Original as the reference.
                probe.method.begin(self.episode(replay.model))
                for point in replay.points():
                    if point.epoch not in self.measured:
                        continue
                    # Also where the finding is stored, so that later points draw the same batches.
                    gradients = probe.gradients()
                    if point.epoch in self.measured[done:]:
                        yield Finding(_metrics(gradients), epoch=point.epoch)

    def check(self, source: Source) -> None:
        super().check(source)
        module = checked_outline(source)
        with prepared_for_training(module, self.trial.train, seed=0):
            if isinstance(last := self.trial.method.arguments.get("block"), int):
                decoder_blocks(module)[last + 1 :].requires_grad_(False)
            self.projections(module)

    def projections(self, module: Any) -> dict[str, nn.Parameter]:
        """Those of the chosen block that train."""
        trained = {
            number: found
            for number, block in enumerate(decoder_blocks(module))
            if (found := _trained_projections(block))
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
        kind: parameter
        for name, parameter in block.named_parameters()
        for kind, pattern in _PROJECTIONS.items()
        if parameter.requires_grad and re.search(pattern, name) and "expert" not in name
    }


def _metrics(gradients: dict[str, Tensor]) -> dict[str, float]:
    """A projection without any gradient has no cosine, and is left out."""
    return {
        f"{kind}/{name}": cosine
        for kind, samples in gradients.items()
        if samples.any()
        for name, cosine in alignments(samples).items()
    }
