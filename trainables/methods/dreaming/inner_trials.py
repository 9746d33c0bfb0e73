"""Inner trials: fine-tuning a temporary adapter on one edit, and answering with it."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from search_spaces.schema.methods.dreaming.test_time_training import InnerTrialsSettings
from trainables.errors import Diverged
from trainables.method import Context
from trainables.methods.dreaming.adapter_training import (
    fit,
    gradient_norm,
    temporary_adapter,
    with_training,
)
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.self_edits import Edit, Task, answer_tasks
from trainables.store.hashing import digest

# Trains on nothing, so the frozen model itself answers.
NO_EDIT = Edit(())


@dataclass(frozen=True)
class Dream:
    """What the model wrote for a task, and the edit that the task made of it."""

    edit: Edit | None
    """None if it is malformed."""
    text: str | None = None
    tokens: Tokens | None = None
    """The request and the dream. Both are None for an edit that the model did not write."""


@dataclass(frozen=True)
class InnerTrials:
    """Runs inner trials from one frozen model, and leaves that model bit for bit as it was.

    Each result goes into the sweep's cache at once, so a killed trial loses one inner trial.
    """

    context: Context
    """A context of one rank, since each rank runs its own inner trials."""
    settings: InnerTrialsSettings
    key: str
    """A hash of all that decides the model's weights, and how inner trials train."""
    prepare: Callable[[], object] = lambda: None
    """Brings the model to those weights. It is not called while every result is stored."""

    def cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The JSON-like value of `compute()` on this model, from the sweep's cache if there."""

        def as_bytes() -> Tensor:
            self.prepare()
            return torch.frombuffer(bytearray(json.dumps(compute()).encode()), dtype=torch.uint8)

        return json.loads(self.context.cache([self.key, key], as_bytes).numpy().tobytes())

    def answers(
        self, edit: Edit | None, tasks: Sequence[Task], repeat: int = 0
    ) -> list[tuple[str, ...]] | None:
        """One inner trial: each task's answers after the edit, or None if the attempt failed."""
        if edit is None:
            return None
        train = self.context.train
        questions = [(task.name, task.questions, task.answer_tokens) for task in tasks]
        key = "answers", edit, questions, repeat, train.epochs, train.batch_size
        answers = self.cached(key, lambda: self._run(edit, tasks, self._seed(tasks, repeat)))
        return answers and list(map(tuple, answers))

    def gradient_norms(self, task: Task, dreams: Sequence[Dream]) -> list[float | None]:
        """For each dream, ‖∇L‖ of the rows it adds, at a fresh adapter; None if it cannot run."""

        @cache  # Configurations that differ only in their rate or epochs have the same rows.
        def norm(edit: Edit) -> float | None:
            added = tuple(row for row in edit.rows if row not in task.learn)
            if not (rows := self._encode(replace(edit, rows=added))):
                return None if rows is None else 0.0
            return value if math.isfinite(value := gradient_norm(self.context, rows)) else None

        edits, seed = [dream.edit for dream in dreams], self._seed([task], 0)

        def norms() -> list[float | None]:
            with temporary_adapter(self.context.model, self.settings.adapter, seed):
                return [norm(replace(e, lr=None, epochs=None)) if e else None for e in edits]

        return self.cached(("norms", task, edits), norms)

    def _run(self, edit: Edit, tasks: Sequence[Task], seed: int) -> list[tuple[str, ...]] | None:
        context, rows = self.context, self._encode(edit)
        epochs = context.train.epochs if edit.epochs is None else edit.epochs
        steps = epochs * math.ceil(len(edit.rows) / context.train.batch_size)
        if rows is None or steps > (self.settings.max_steps or math.inf):
            return None
        with ExitStack() as stack:
            if rows and epochs:
                stack.enter_context(temporary_adapter(context.model, self.settings.adapter, seed))
                lr = context.lr if edit.lr is None else edit.lr
                try:
                    fit(with_training(context, lr, epochs, context.train.batch_size), rows, seed)
                except Diverged:
                    if edit.lr is None:
                        raise  # The trial's own rate is at fault, and the search should know.
                    return None
            return answer_tasks(ModelPredictor(context.model), tasks)

    def _encode(self, edit: Edit) -> list[Tokens] | None:
        """None if a row is longer than the model can read."""
        model = self.context.model
        rows = list(map(model.chat.encode, edit.rows))
        if any(len(row.ids) > (model.window or math.inf) for row in rows):
            return None
        rows = [Tokens(row.ids, 1) for row in rows] if edit.all_tokens else rows
        return [row for row in rows if row.labels]

    def _seed(self, tasks: Sequence[Task], repeat: int) -> int:
        """A task's dreams share their adapter's starting weights, so that they alone differ."""
        return derive_seed(self.context.seed, [task.name for task in tasks], repeat)


def derive_seed(*values: Any) -> int:
    return int(digest(*values), 16) % 2**32
