"""One attempt at one trial, on one rank."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch

from search_spaces.settings import PlugIn
from trainables import saving
from trainables.assignment import assignment, episodes
from trainables.benchmarks.resampling import stored_resamplings
from trainables.engines.factory import build_engine
from trainables.engines.plain import Diverged
from trainables.engines.world import World
from trainables.failures import Ended
from trainables.inputs.checked import checked_inputs
from trainables.interfaces import ExampleScores, are_finite
from trainables.method import Context, Method, State
from trainables.method_factory import Unchanged, build_method
from trainables.modeling.devices import uses_bf16
from trainables.modeling.pieces import in_pieces
from trainables.modeling.shelf import Shelf
from trainables.modeling.trainable_weights import prepared_for_training
from trainables.showcase import generations
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, Step
from trainables.store.unverified import final_examples
from trainables.trained import fetched
from trainables.vitals import Vitals


@dataclass
class _Position:
    episode: int = 0
    unit: int = 0
    """Units done in this episode."""
    done: int = 0
    """Units done in all."""
    examples: list[ExampleScores] = field(default_factory=list)
    """The scores of the episodes that have ended."""


class TrialRun:
    def __init__(self, folder: RunFolder, trial_id: str, attempt: int, shelf: Shelf) -> None:
        self._folder, self._own, self._attempt = folder, folder.trial(trial_id), attempt
        self._trial = self._own.record()
        self._halvings = self._own.attempt(attempt).halvings
        inputs = checked_inputs(folder, self._trial)
        self._given = assignment(inputs.cell, self._trial, self._halvings)
        self._patience = 60 * self._given.settings.train.stall_minutes
        self._vitals = Vitals(self._own, self._patience, shelf.device)
        self._benchmark = inputs.benchmark
        self._shelf, self._world = shelf, World.current()
        stage = self._given.settings.train.zero_stage
        self._checkpoints = saving.Checkpoints(folder.files, self._own, self._world, stage)

    def steps(self) -> Generator[Step, None, None]:
        """Train, score and record a unit at a time, from the last checkpoint if there is one."""
        train, todo = self._given.settings.train, episodes(self._benchmark, self._trial)
        stored = self._checkpoints.latest()
        at = _Position(**stored.rank_state["position"]) if stored else _Position()
        torch.manual_seed(self._trial.seed)
        saved = begun = time.monotonic()
        with ExitStack() as held:
            method: Method | None = None
            while at.episode < len(todo):
                episode = todo[at.episode]
                if method is None or episode.fresh_start:
                    held.close()
                    method = held.enter_context(self._method())
                if self._trial.stage != "reference":
                    model = method.context.model
                    episode = in_pieces(episode, model.chat, model.window)
                method.begin(episode, stored and State(stored.weights, stored.rank_state["method"]))
                if stored:
                    _set_random_state(stored.rank_state["random"])
                stored = None
                units = method.count_units(train, episode, self._given.settings.method.arguments)
                while at.unit < units:
                    yield (step := self._advance(method, at, units, at.episode == len(todo) - 1))
                    # After the yield, so that a trial which ends or is pruned there writes none.
                    now = time.monotonic()
                    waited, spent = self._world.gather((now - saved, now - begun))[0]
                    pauses = not step.last and spent >= 60 * (train.max_minutes or math.inf)
                    if pauses or waited >= 60 * train.checkpoint_minutes:
                        self._checkpoint(method, at)
                        saved = time.monotonic()
                    if pauses:
                        self._world.gather(None)  # No rank may end it before it is committed.
                        raise Ended(Outcome(state="paused", reason="walltime_checkpoint"))
                at.episode, at.unit = at.episode + 1, 0

    def _advance(self, method: Method, at: _Position, units: int, last_episode: bool) -> Step:
        started = time.monotonic()
        advance = method.advance()
        trained = time.monotonic()
        at.unit, at.done = units if advance.stop_reason else at.unit + 1, at.done + 1
        ends, scores = at.unit == units, {}
        if self._trial.stage != "finetune" and (ends or at.done in self._trial.score_at):
            examples = at.examples + self._benchmark.score(method.predictor(), at.episode)
            scores = self._aggregated(at.done, examples)
            at.examples = examples if ends else at.examples
        last, recorded = ends and last_episode, dict(vars(advance))
        if last and scores:
            shown = generations(self._benchmark, method.predictor(), method.context.model)
            recorded["exhibits"] = advance.exhibits | ({"generations": shown} if shown else {})
            if self._trial.competes and isinstance(self._given.settings.benchmark, PlugIn):
                resampled = stored_resamplings(self._benchmark, examples, self._reference)
                recorded["resampled"] = resampled
        if recorded.pop("snapshot"):
            self._keep_weights(method, self._own.snapshot(at.done))
        step = Step(
            done=at.done,
            last=last,
            peak_bytes=max(self._world.gather(self._vitals.peak_bytes())),
            train_seconds=trained - started,
            score_seconds=time.monotonic() - trained,
            **recorded,
            **scores,
        )
        if step.last:
            self._keep_weights(method, self._own.weights)
        return self._own.add_step(step) if self._world.rank == 0 else step

    @contextmanager
    def _method(self) -> Iterator[Method]:
        """The trial's method, on the starting weights."""
        trial, settings = self._trial, self._given.settings
        train, lr, trains = settings.train, trial.lr or 0.0, trial.stage != "reference"
        bf16 = uses_bf16(train.precision, self._shelf.device.type)
        start, template = self._given.start, settings.model.template
        model = self._shelf.take(start, template, bf16, trains, partial(fetched, self._folder))
        model.halvings = self._halvings
        engine = partial(build_engine, model, settings, lr, self._world)
        cache = partial(saving.cached, self._folder.files, self._patience / 2)
        context = Context(
            model, train, lr, trial.seed, self._world, engine, cache, settings.optimizer
        )
        with self._vitals.watching(model.module):
            if not trains:
                yield Unchanged(context)
                return
            with (
                prepared_for_training(model.module, train, trial.seed),
                closing(build_method(settings.method, context)) as method,
            ):
                yield method

    def _aggregated(self, done: int, examples: list[ExampleScores]) -> dict[str, Any]:
        if not are_finite(examples):
            raise Diverged("a score is not finite")
        is_reference = self._given.reference_scores == self._trial.id
        metrics = self._benchmark.aggregate(examples, examples if is_reference else self._reference)
        if not are_finite(metrics):
            raise Diverged("a score is not finite")
        name = None
        if self._world.rank == 0:
            name = self._own.add_examples(done, self._attempt, examples)
        return {"metrics": metrics, "examples": name}

    @cached_property
    def _reference(self) -> list[ExampleScores] | None:
        scores, aggregate = self._given.reference_scores, self._benchmark.aggregate
        return final_examples(self._folder, scores, aggregate, scores) if scores else None

    def _keep_weights(self, method: Method, path: str) -> None:
        files, weights = self._folder.files, method.state().weights
        if self._world.rank or not weights:
            return
        if self._trial.stage == "finetune":
            saving.save_model(files, self._own.model, method.context.model, weights)
        else:
            saving.save_tensors(files, path, weights)

    def _checkpoint(self, method: Method, position: _Position) -> None:
        state = method.state()
        own = {"method": state.rank_state, "position": vars(position), "random": _random_state()}
        self._checkpoints.save(position.done, self._attempt, State(state.weights, own))


def _random_state() -> list[torch.Tensor]:
    cuda = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *cuda]


def _set_random_state(state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    for cuda in state[1:] if torch.cuda.is_initialized() else ():
        torch.cuda.set_rng_state(cuda)
