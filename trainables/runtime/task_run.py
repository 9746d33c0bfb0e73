"""One attempt at one downstream task."""

import time
from collections.abc import Generator
from contextlib import ExitStack
from functools import partial

import torch

from trainables.benchmarks.requests.sequence import scores_at_once
from trainables.errors import Diverged
from trainables.interfaces import Benchmark, ExampleScores, all_finite
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.devices import scores_in_bf16
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_tokenizer
from trainables.modeling.precision import round_model
from trainables.runtime.failures import AttemptEnded
from trainables.runtime.heartbeat import Heartbeat
from trainables.runtime.imported import imported_examples
from trainables.runtime.inputs.loading import attempt_config, load_inputs
from trainables.runtime.stored_models import StoredWeights, fetch_model, load_merged_module
from trainables.store.folder import RunFolder
from trainables.store.records import ModelSource, Step
from trainables.task import TargetModel
from trainables.tasks.factory import build_task
from trainables.tasks.results import task_results
from trainables.tasks.scores import score_model


class TaskRun:
    """Runs one attempt at a task on one model, and stores each result as a step. It needs no Ray.

    The attempt must have been started in the trial's folder.
    """

    def __init__(
        self, folder: RunFolder, trial_id: str, attempt: int, device: torch.device
    ) -> None:
        self._folder, self._attempt, self._device = folder, attempt, device
        self._trial_folder = folder.trial(trial_id)
        self._trial = self._trial_folder.record()
        inputs = load_inputs(folder, self._trial)
        self._cell, self._benchmark = inputs.cell, inputs.benchmark
        self._halvings = self._trial_folder.attempt(attempt).halvings
        self._config = attempt_config(inputs, self._trial, self._halvings)
        stall_seconds = 60 * self._config.settings.train.stall_minutes
        self._heartbeat = Heartbeat(self._trial_folder, stall_seconds, device)

    def steps(self) -> Generator[Step, None, None]:
        """Store one result at a time, after those that earlier attempts have stored."""
        return self._heartbeat.follow(self._steps())

    def _steps(self) -> Generator[Step, None, None]:
        trial, settings = self._trial, self._config.settings
        assert trial.task
        task = build_task(self._cell.settings.tasks[trial.task], settings, self._benchmark)
        reference = self._folder.reference_examples(self._cell, self._benchmark.aggregate)
        target = TargetModel(
            load=lambda: self._load(None if trial.role else trial.subject),
            load_original=lambda: self._load(None),
            lr=trial.lr or 0.0,
            seed=trial.seed,
            reference_scores=reference and scores_at_once(self._benchmark, reference),
            score_reference=self._score_reference,
            references={
                role: partial(self._load, None, self._cell.references[role].model)
                for role in self._cell.tasks[trial.task].references
            },
        )
        step = (Step(done=0), *self._trial_folder.history().steps)[-1]
        results = task_results(task, target, step.done, step.epoch)
        started = time.monotonic()
        for done, result in enumerate(results, step.done + 1):
            if not all_finite([result.metrics, result.examples]):
                raise Diverged("a score is not finite")
            rows, add_examples = result.examples, self._trial_folder.add_examples
            step = Step(
                done=done,
                epoch=result.epoch,
                metrics=result.metrics,
                examples=add_examples(done, self._attempt, rows) if rows else None,
                score_seconds=time.monotonic() - started,
                peak_bytes=self._heartbeat.peak_bytes(),
                last=done == trial.total,
            )
            yield self._trial_folder.add_step(step)
            if not step.last and (pause := self._trial_folder.requested_pause(self._attempt)):
                raise AttemptEnded(pause)
            started = time.monotonic()
        if not step.last:  # It had fewer results than its `units`.
            yield self._trial_folder.add_step(step.model_copy(update={"last": True}))

    def _score_reference(self, benchmark: Benchmark) -> list[ExampleScores] | None:
        if not (reference := self._cell.references.get(self._cell.against)):
            return None
        if reference.imported:
            return imported_examples(self._cell, benchmark)
        return score_model(benchmark, lambda: self._load(None, reference.model))

    def _load(self, trained_by: str | None, start: ModelSource | None = None) -> LanguageModel:
        folder, settings, start = self._folder, self._config.settings, start or self._config.start
        lora = settings.train.lora if trained_by else None
        with ExitStack() as stack:
            with self._heartbeat.transferring():
                path = trained_by and folder.trial(trained_by).weights
                weights = StoredWeights(folder, path) if path else {}
                local = stack.enter_context(fetch_model(folder, start))
            module = load_merged_module(local, weights, lora, self._device)
            ends = module.generation_config.eos_token_id
            chat = ChatEncoder(load_tokenizer(local), settings.model.template, ends)
        bf16 = scores_in_bf16(settings.train, self._cell.bf16)
        model = LanguageModel(module, chat, None if trained_by else start.digest, bf16)
        if bf16:
            round_model(model)
        model.halvings = self._halvings
        self._heartbeat.watch(module)
        return model
