"""The NGDiff method, which takes one optimizer step at a time until it has a reason to stop."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.methods.ngdiff import NgDiffSettings
from search_spaces.schema.sweep import CellSettings
from search_spaces.schema.train import Train
from trainables.errors import Diverged
from trainables.interfaces import Episode, Example
from trainables.method import Advance, Context, State
from trainables.methods.ngdiff import auto_lr, batches, update
from trainables.methods.ngdiff.batches import FORGET, RETAIN, MicroStep, MicroStepSampler
from trainables.methods.ngdiff.dropout import AdapterDropout
from trainables.methods.ngdiff.stopping import MmluGuard, PerplexityStop, mean_nll
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.training.engine_method import EngineMethod
from trainables.training.step import local_micro_batches, micro_batch_losses
from trainables.unlearning.curvature import sampled_label_nll
from trainables.unlearning.passes import lazy_batch

_LOGGED_AS = {FORGET: "forget_nll", RETAIN: "retain_nll"}


class NgDiff(EngineMethod):
    """Steps along g_R/‖g_R‖ − g_F/‖g_F‖, the retain and forget gradients at unit length.

    That direction is computed for each micro-step, which is a few rows of each side, and a step
    hands their mean to the trial's optimizer. AutoLR refits the rate every few steps. The trial
    ends at the first stop that fires, or else at `max_steps`.
    """

    unit = "step"
    stops_itself = True

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self._settings = NgDiffSettings(**settings)
        self._settings.check_against(context.train)
        self._dropout = AdapterDropout(context.model, self._settings.lora_dropout)
        self._scorer = ModelPredictor(context.model, context.world)

    @classmethod
    def count_units(cls, train: Train, episode: Episode, settings: dict[str, Any]) -> int:
        by_epochs = math.ceil(train.epochs * len(episode.forget) / train.batch_size)
        return settings.get("max_steps") or by_epochs

    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {"forget": episode.forget, "retain": episode.retain}

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        ngdiff = settings.method
        assert isinstance(ngdiff, NgDiffSettings)
        ngdiff.check_against(settings.train)
        try:
            return {"guard": MmluGuard(ngdiff.guard).mmlu.rows} if ngdiff.guard else {}
        except BadInput as error:
            raise BadInput(f"method.guard: {error}") from error

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self.close()
        context, settings, model = self.context, self._settings, self.context.model
        self._sampler = MicroStepSampler(settings, episode, context.train.batch_size, context.seed)
        self._steps = self.count_units(context.train, episode, settings.arguments)

        def sample(pool: Sequence[Example], count: int) -> list[Tokens]:
            return list(map(model.chat.encode, batches.fixed_sample(pool, count)))

        self._probe_rows = sample(episode.retain, settings.micro_step_size)
        forget, retain = (sample(p, settings.ppl_rows) for p in (episode.forget, episode.retain))
        # The guard comes first: where both would stop a step, the harm is the reason to report.
        self._stops: list[MmluGuard | PerplexityStop] = [PerplexityStop(settings, forget, retain)]
        if settings.guard:
            self._stops.insert(0, MmluGuard(settings.guard))
        if state:
            self._step, self._lr, self._lr_sum, self._baselines = state.rank_state["progress"]
            self._load_weights(state)
        else:
            self._step, self._lr, self._lr_sum = 0, context.lr, 0.0
            self._baselines = [stop.baseline(self._scorer) for stop in self._stops]
        self._start_engine(state)

    def advance(self) -> Advance:
        logged, per_step, reason = self._take_step(), self._sampler.per_step, None
        is_last = self._step == self._steps
        for stop, baseline in zip(self._stops, self._baselines, strict=True):
            # Weights change only between steps, so a check falls at the end of the step it is in.
            if is_last or self._step * per_step % stop.every < per_step:
                result = stop.check(self._scorer, baseline)
                logged |= result.logged
                reason = reason or (stop.reason if result.stops else None)
        reason = reason or ("max_steps" if is_last else None)
        save_steps = self._settings.save_steps
        return Advance(
            logged,
            self._lr_sum,
            self._lr_sum + self._lr * (self._steps - self._step),
            reason,
            {"stop": [{"reason": reason, **logged}]} if reason else {},
            snapshot=bool(save_steps and not reason and self._step % save_steps == 0),
        )

    def state(self) -> State:
        return self._engine_state(progress=[self._step, self._lr, self._lr_sum, self._baselines])

    def _take_step(self) -> dict[str, float]:
        engine, settings, lr = self._engine, self._settings, self._lr
        micro_steps = self._sampler.of_step(self._step)
        if engine.wants_curvature:
            self._update_curvature(micro_steps)
        gradient, logged = self._direction(micro_steps)
        refits_lr = settings.auto_lr and (self._step + 1) % settings.auto_lr_every == 0
        before = [weight.detach().clone() for weight in engine.parameters] if refits_lr else []
        norm = engine.step_along(gradient, lr)
        if self._step == 0 and norm == 0:
            raise BadInput(
                "the first step has no gradient, so nothing would train; "
                "check that the forget and retain rows differ"
            )
        if refits_lr:
            spacing = settings.lr_delta or lr
            best = auto_lr.line_minimiser(engine.parameters, before, lr, spacing, self._probe_loss)
            self._lr = auto_lr.next_rate(lr, best, settings.lr_bounds)
        self._step, self._lr_sum = self._step + 1, self._lr_sum + lr
        return logged | {"grad_norm": norm, "lr": lr}

    def _direction(self, micro_steps: Sequence[MicroStep]) -> tuple[Tensor, dict[str, float]]:
        """The mean of the micro-steps' normalised differences, and of their losses."""
        total, losses = None, defaultdict(list)
        for micro_step in micro_steps:
            gradients = {}
            for side in micro_step.sides:
                loss, gradients[side] = self._gradient(micro_step, side)
                losses[_LOGGED_AS[side]].append(loss)
            difference = update.normalised_difference(gradients[RETAIN], gradients.get(FORGET))
            total = difference if total is None else total.add_(difference)
        assert total is not None
        logged = {name: float(np.mean(values)) for name, values in losses.items()}
        if "forget_nll" in logged:
            logged["loss"] = logged["retain_nll"] - logged["forget_nll"]
        return total.div_(len(micro_steps)), logged

    def _gradient(self, micro_step: MicroStep, side: int) -> tuple[float, Tensor]:
        """One side's loss and gradient, summed over ranks, since the norm is of the whole."""
        context, dropout = self.context, self._dropout
        rows = list(map(context.model.chat.encode, micro_step.sides[side]))
        inputs = [row.ids[:-1] for row in rows]

        def nll(part: Sequence[int]) -> Tensor:
            key = context.seed, micro_step.number, side
            dropout.rows = [((*key, i), len(inputs[i])) for i in part]
            batch = lazy_batch(dropout.model, [rows[i] for i in part], rows)
            return update.nll(batch, self._settings.length_normalized_loss)

        losses = [
            partial(nll, [part[i] for i in group])
            for part in filter(None, local_micro_batches(context, range(len(rows))))
            for group in dropout.pass_groups([inputs[i] for i in part])
        ]
        with dropout.applied():
            loss, gradient = self._engine.gradient(losses)
        if not math.isfinite(loss):
            raise Diverged(f"the loss is {loss}")
        return loss, gradient

    def _update_curvature(self, micro_steps: Sequence[MicroStep]) -> None:
        context, size = self.context, self._settings.micro_step_size
        examples = [row for step in micro_steps for side in step.sides.values() for row in side]
        rows = list(map(context.model.chat.encode, examples))
        tokens = sum(len(row.labels) for row in rows)

        def loss(part: Sequence[int]) -> Tensor:
            seeds = [(context.seed, self._step, i) for i in part]
            batch = lazy_batch(context.model, [rows[i] for i in part], rows)
            return sampled_label_nll(batch, seeds) / tokens

        size = min(size, context.train.micro_batch_size or size)
        losses = micro_batch_losses(context, range(len(rows)), loss, size)
        self._engine.update_curvature(losses, tokens)

    def _probe_loss(self) -> float:
        """The retain loss in float32: bfloat16's rounding is larger than a step's effect."""
        model = self.context.model
        bf16, model.bf16 = model.bf16, False
        try:
            return mean_nll(self._scorer, self._probe_rows, self._settings.length_normalized_loss)
        finally:
            model.bf16 = bf16
