"""One attempt at one downstream task."""

import time
from collections.abc import Generator

import torch

from trainables.assignment import assignment
from trainables.downstream.opening import open_task
from trainables.downstream.task import Subject
from trainables.engines.plain import Diverged
from trainables.inputs.checked import checked_inputs
from trainables.interfaces import are_finite
from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading import load_tokenizer
from trainables.store.folder import RunFolder
from trainables.store.records import Step
from trainables.store.unverified import final_examples
from trainables.trained import fetched, merged_module, stored_weights
from trainables.vitals import Vitals


class TaskRun:
    def __init__(
        self, folder: RunFolder, trial_id: str, attempt: int, device: torch.device
    ) -> None:
        self._folder, self._own, self._attempt = folder, folder.trial(trial_id), attempt
        self._trial, self._device = self._own.record(), device
        inputs = checked_inputs(folder, self._trial)
        self._cell, self._benchmark = inputs.cell, inputs.benchmark
        self._halvings = self._own.attempt(attempt).halvings
        self._given = assignment(self._cell, self._trial, self._halvings)
        self._vitals = Vitals(self._own, 60 * self._given.settings.train.stall_minutes, device)

    def steps(self) -> Generator[Step, None, None]:
        """Record a finding at a time, after those that earlier attempts have stored."""
        trial, settings = self._trial, self._given.settings
        assert trial.task
        task = open_task(self._cell.settings.tasks[trial.task], settings, self._benchmark)
        against, aggregate = self._given.reference_scores, self._benchmark.aggregate
        reference = final_examples(self._folder, against, aggregate, against) if against else None
        subject = Subject(
            load=lambda: self._load(None if trial.role else trial.subject),
            load_original=lambda: self._load(None),
            lr=trial.lr or 0.0,
            seed=trial.seed,
            reference=reference,
        )
        step = (Step(done=0), *self._own.history().steps)[-1]
        torch.manual_seed(trial.seed)
        started = time.monotonic()
        for done, finding in enumerate(task.findings(subject, step.done), step.done + 1):
            if not are_finite([finding.metrics, finding.examples]):
                raise Diverged("a score is not finite")
            rows = finding.examples
            step = Step(
                done=done,
                epoch=finding.epoch,
                metrics=finding.metrics,
                examples=self._own.add_examples(done, self._attempt, rows) if rows else None,
                score_seconds=time.monotonic() - started,
                peak_bytes=self._vitals.peak_bytes(),
                last=done == trial.total,
            )
            yield self._own.add_step(step)
            started = time.monotonic()
        if not step.last:  # It had fewer findings than it might have had.
            ending = {"done": max(1, step.done), "last": True}
            yield self._own.add_step(step.model_copy(update=ending))

    def _load(self, trained_by: str | None) -> LanguageModel:
        folder, settings, start = self._folder, self._given.settings, self._given.start
        weights = stored_weights(folder, folder.trial(trained_by).weights) if trained_by else {}
        lora = settings.train.lora if trained_by else None
        with fetched(folder, start) as local:
            module = merged_module(local, weights, lora).to(self._device)
            ends = module.generation_config.eos_token_id
            chat = Chat(load_tokenizer(local), settings.model.template, ends)
        model = LanguageModel(module, chat, None if trained_by else start.digest, self._cell.bf16)
        model.halvings = self._halvings
        self._vitals.watching(module)
        return model
