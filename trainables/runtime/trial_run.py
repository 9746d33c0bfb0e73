"""One attempt at one trial, on one rank."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch

from search_spaces.schema.components import PlugIn
from trainables.benchmarks.requests.sequence import score_unchanged
from trainables.benchmarks.shared.resampling import encode_resamplings
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.errors import Diverged
from trainables.interfaces import ExampleScores, Predictor, all_finite
from trainables.method import Context, Method, State
from trainables.methods.factory import build_method
from trainables.modeling.devices import scores_in_bf16
from trainables.modeling.long_documents import split_episode
from trainables.modeling.model_cache import ModelCache
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.runtime import sharing, tensor_files
from trainables.runtime.checkpoints import Checkpointer
from trainables.runtime.failures import AttemptEnded
from trainables.runtime.heartbeat import Heartbeat
from trainables.runtime.imported import imported_examples
from trainables.runtime.inputs.loading import attempt_config, load_inputs
from trainables.runtime.sample_generations import sample_generations
from trainables.runtime.stored_models import fetch_model
from trainables.runtime.trial_config import trial_episodes
from trainables.store.folder import RunFolder
from trainables.store.records import GENERATIONS, ModelSource, Outcome, Step
from trainables.training.frozen import Unchanged
from trainables.training.scored_model import scored_predictor, scored_weights
from trainables.training.step_log import StepLog


@dataclass
class _Position:
    """How far a trial has come. Checkpoints store these fields by name."""

    episode: int = 0
    unit: int = 0
    """Units done in this episode."""
    done: int = 0
    """Units done in all."""
    examples: list[ExampleScores] = field(default_factory=list)
    """The scores of the episodes that have ended."""


class TrialRun:
    """Runs one attempt at a trial, on one rank. It needs no Ray.

        for step in TrialRun(folder, trial_id, attempt, ModelCache(device)).steps():
            ...  # Stop iterating to prune the trial.

    A trial goes through the benchmark's episodes, and each episode through the method's units, such
    as epochs. After each unit, rank 0 stores a `Step`, with scores if the trial asks for them
    there. All ranks iterate together. The attempt must have been started in the trial's folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        trial_id: str,
        attempt: int,
        models: ModelCache,
        step_log: StepLog | None = None,
    ) -> None:
        """With a `step_log`, the trial may end early, and leaves its scores but no weights."""
        self._step_log = step_log
        self._folder, self._store, self._attempt = folder, folder.trial(trial_id), attempt
        self._trial = self._store.record()
        self._halvings = self._store.attempt(attempt).halvings
        inputs = load_inputs(folder, self._trial)
        self._config = attempt_config(inputs, self._trial, self._halvings)
        self._timeout = 60 * self._config.settings.train.stall_minutes
        self._heartbeat = Heartbeat(self._store, self._timeout, models.device)
        self._cell, self._benchmark = inputs.cell, inputs.benchmark
        self._models, self._world = models, World.current()
        stage = self._config.settings.train.zero_stage
        self._checkpointer = Checkpointer(
            folder.files, self._store, self._world, stage, self._heartbeat
        )

    def steps(self) -> Generator[Step, None, None]:
        """Train, score and record a unit at a time, from the last checkpoint if there is one."""
        is_imported = self._trial.role and self._cell.references[self._trial.role].imported
        return self._heartbeat.follow(self._import() if is_imported else self._steps())

    def _import(self) -> Generator[Step, None, None]:
        started = time.monotonic()
        with self._heartbeat.transferring():
            scores = self._aggregate(1, imported_examples(self._cell, self._benchmark))
        code = sharing.reference_environment(self._cell, self._models.device.type)
        seconds = time.monotonic() - started
        step = Step(done=1, last=True, score_seconds=seconds, made_with=code, **scores)
        yield self._store.add_step(step) if self._world.rank == 0 else step

    def _steps(self) -> Generator[Step, None, None]:
        train, episodes = self._config.settings.train, trial_episodes(self._benchmark, self._trial)
        resumed = self._checkpointer.latest()
        at = _Position(**resumed.rank_state["position"]) if resumed else _Position()
        torch.manual_seed(self._trial.seed)
        saved = began = time.monotonic()
        with ExitStack() as stack:
            method: Method | None = None
            while at.episode < len(episodes):
                episode = episodes[at.episode]
                if method is None or episode.fresh_start:
                    stack.close()
                    method = None  # Its model is freed before the next is loaded.
                    method = stack.enter_context(self._open_method())
                if self._trial.stage != "reference":
                    chat, window = method.context.model.chat, method.context.model.window
                    episode = split_episode(episode, chat, window)
                state = resumed and State(resumed.weights, resumed.rank_state["method"])
                method.begin(episode, state)
                if resumed:
                    _set_random_state(resumed.rank_state["random"])
                resumed = state = None
                units = method.count_units(train, episode, self._config.settings.method.arguments)
                units = min(units, self._trial.total) if self._trial.stops_early else units
                is_last = at.episode == len(episodes) - 1
                while at.unit < units:
                    yield (step := self._advance(method, at, units, is_last))
                    # After the yield, so that a trial which is stopped there writes none.
                    now = time.monotonic()
                    on_rank_zero = now - saved, self._interruption(step, now - began)
                    waited, interruption = self._world.gather(on_rank_zero)[0]
                    if interruption or waited >= 60 * train.checkpoint_minutes:
                        self._save_checkpoint(method, at)
                        saved = time.monotonic()
                    if interruption:
                        self._world.gather(None)  # No rank may end it before it is committed.
                        raise AttemptEnded(interruption)
                at.episode, at.unit = at.episode + 1, 0

    def _interruption(self, step: Step, seconds: float) -> Outcome | None:
        """Why the attempt is to save a checkpoint after this step and end, if it is."""
        if step.last or self._world.rank:
            return None
        if step.metrics and self._store.is_asked_to_save(self._attempt):
            return Outcome(state="pruned")
        if seconds >= 60 * (self._config.settings.train.max_minutes or math.inf):
            return Outcome(state="paused", reason="walltime_checkpoint")
        return self._store.requested_pause(self._attempt)

    def _advance(self, method: Method, at: _Position, units: int, last_episode: bool) -> Step:
        started = time.monotonic()
        advance = method.advance()
        trained = time.monotonic()
        if self._step_log and not self._step_log.end_unit(advance.logged):
            advance, last_episode = replace(advance, stop_reason="step_limit"), True
        at.unit, at.done = units if advance.stop_reason else at.unit + 1, at.done + 1
        ends, scores = at.unit == units, {}
        last, fields = ends and last_episode, dict(vars(advance))
        if self._trial.stage != "finetune" and (ends or at.done in self._trial.score_at):
            with scored_predictor(method, self._heartbeat.watch) as predictor:
                examples = at.examples + self._score(predictor, at)
                scores = self._aggregate(at.done, examples)
                model = method.context.model
                shows = last and not self._step_log
                samples = sample_generations(self._benchmark, predictor, model) if shows else []
            del predictor  # It may hold a copy of the model.
            at.examples = examples if ends else at.examples
        if last and scores:
            fields["exhibits"] = advance.exhibits | ({GENERATIONS: samples} if samples else {})
            if self._trial.runs_method and isinstance(self._config.settings.benchmark, PlugIn):
                fields["resampled"] = encode_resamplings(self._benchmark, examples, self._reference)
        if fields.pop("snapshot"):
            self._save_weights(method, self._store.snapshot(at.done))
        if self._trial.role:
            fields["made_with"] = sharing.reference_environment(
                self._cell, self._models.device.type
            )
        step = Step(
            done=at.done,
            last=last,
            peak_bytes=max(self._world.gather(self._heartbeat.peak_bytes())),
            train_seconds=trained - started,
            score_seconds=time.monotonic() - trained,
            **fields,
            **scores,
        )
        if step.last and not self._step_log:
            self._save_weights(method, self._store.weights)
        return self._store.add_step(step) if self._world.rank == 0 else step

    def _score(self, predictor: Predictor, at: _Position) -> list[ExampleScores]:
        if self._trial.stage == "reference":
            return score_unchanged(self._benchmark, predictor, at.episode, at.examples)
        return self._benchmark.score(predictor, at.episode)

    @contextmanager
    def _open_method(self) -> Iterator[Method]:
        """The trial's method, on the starting weights."""
        trial, settings = self._trial, self._config.settings
        train, lr, trains = settings.train, trial.lr or 0.0, trial.stage != "reference"
        bf16 = train.uses_bf16(self._models.device.type == "cuda")
        bf16 = bf16 if trains else scores_in_bf16(train, bf16)
        start, template = self._config.start, settings.model.template
        model = self._models.load(start, template, bf16, trains, self._fetch, bool(train.lora))
        model.halvings = self._halvings
        engine = partial(build_engine, model, settings, lr, self._world)
        files, device = self._folder.files, self._models.device.type
        cache = partial(sharing.trial_cache, files, self._timeout / 2, self._cell, device)
        context = Context(
            model, train, lr, trial.seed, self._world, engine, cache, settings.optimizer
        )
        if self._step_log:
            context = replace(context, report_step=self._step_log.add)
        with self._heartbeat.watch(model.module):
            if not trains:
                yield Unchanged(context)
                return
            with (
                prepare_for_training(model.module, train, trial.seed),
                closing(build_method(settings.method, context)) as method,
            ):
                yield method

    @contextmanager
    def _fetch(self, source: ModelSource) -> Iterator[ModelSource]:
        with ExitStack() as stack:
            with self._heartbeat.transferring():
                local = stack.enter_context(fetch_model(self._folder, source))
            yield local

    def _aggregate(self, done: int, examples: list[ExampleScores]) -> dict[str, Any]:
        if not all_finite(examples):
            raise Diverged("a score is not finite")
        is_reference = self._cell.reference_trial == self._trial.id
        metrics = self._benchmark.aggregate(examples, examples if is_reference else self._reference)
        if not all_finite(metrics):
            raise Diverged("a score is not finite")
        name = None
        if self._world.rank == 0:
            name = self._store.add_examples(done, self._attempt, examples)
        return {"metrics": metrics, "examples": name}

    @cached_property
    def _reference(self) -> list[ExampleScores] | None:
        return self._folder.reference_examples(self._cell, self._benchmark.aggregate)

    def _save_weights(self, method: Method, path: str) -> None:
        files, is_reference = self._folder.files, self._trial.stage == "finetune"
        # Cells that score in float32 may share a reference with cells that round it.
        if not (weights := scored_weights(method, as_trained=is_reference)):
            return
        with self._heartbeat.transferring():
            if is_reference:
                tensor_files.save_model(files, self._store.model, method.context.model, weights)
            else:
                tensor_files.save_tensors(files, path, weights)

    def _save_checkpoint(self, method: Method, position: _Position) -> None:
        state = method.state()
        local = {"method": state.rank_state, "position": vars(position), "random": _random_state()}
        self._checkpointer.save(position.done, self._attempt, State(state.weights, local))


def _random_state() -> list[torch.Tensor]:
    cuda = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *cuda]


def _set_random_state(state: list[torch.Tensor]) -> None:
    torch.set_rng_state(state[0])
    for cuda in state[1:] if torch.cuda.is_initialized() else ():
        torch.cuda.set_rng_state(cuda)
