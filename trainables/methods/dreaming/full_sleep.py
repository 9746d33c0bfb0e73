"""Full Sleep (Language Models Need Sleep, arXiv 2606.03979): consolidation, then dreaming."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.methods.dreaming.full_sleep import FullSleepSettings
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode
from trainables.methods.dreaming.adapter_training import preserve_requires_grad, with_training
from trainables.methods.dreaming.inner_trials import NO_EDIT, Dream, InnerTrials, derive_seed
from trainables.methods.dreaming.seal import Seal
from trainables.methods.dreaming.selection import select_dreams
from trainables.methods.sleep.consolidation import encoder_data
from trainables.methods.sleep.memory import Memory
from trainables.methods.sleep.sleep import Sleep
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import decode_batch, make_sampler
from trainables.self_edits import Practice, Task
from trainables.store.hashing import digest


class FullSleep(Seal):
    """SEAL's rounds, from a model that has first read the task into memory levels with `Sleep`.

    Each task starts with an empty memory, and only the generator's adapters outlast it. Dreams are
    written with a random expert switched fully on, and those with the largest gradients are tried.
    """

    schema = FullSleepSettings
    settings: FullSleepSettings
    _memory: Memory

    @classmethod
    def rounds(cls, settings: Any) -> int:
        return settings.rounds if settings.dreaming else 0

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        super().check(settings, episodes)
        full_sleep = FullSleepSettings(**settings.method.arguments)
        for episode in episodes:
            assert isinstance(episode, Practice)
            for exercise in episode.exercises:
                _check_reading(full_sleep, [exercise.task])
        memory = full_sleep.memory
        return encoder_data(memory) if len(memory.active_intervals) > 1 else {}

    def groups(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        return [[task] for task in tasks]

    @contextmanager
    def inner_trials(self, tasks: Sequence[Task]) -> Iterator[InnerTrials]:
        wake, rows = self.settings.wake, tuple(row for task in tasks for row in task.learn)
        _check_reading(self.settings, tasks)
        with super().inner_trials(tasks) as trials, ExitStack() as stack:

            @cache
            def consolidate() -> None:
                lr = trials.context.lr * wake.lr_scale
                context = with_training(trials.context, lr, wake.epochs, wake.batch_size)
                stack.enter_context(preserve_requires_grad(context.model))
                sleep = Sleep(context, **self.settings.memory.arguments)
                stack.callback(sleep.close)
                sleep.begin(Episode(learn=rows))
                for _ in range(wake.epochs):
                    sleep.advance()
                self._memory = sleep.memory
                stack.callback(delattr, self, "_memory")

            yield replace(trials, key=digest(trials.key, rows), prepare=consolidate)

    def dreams(
        self, trials: InnerTrials, tasks: Sequence[Task], count: int, occasion: int
    ) -> list[list[Dream]]:
        settings = self.settings
        if not settings.dreaming:
            return [[Dream(NO_EDIT)] for _ in tasks]
        if not settings.gradient_selection:
            return super().dreams(trials, tasks, count, occasion)
        candidates = super().dreams(trials, tasks, round(count / settings.kept_share), occasion)
        kept = []
        for task, dreams in zip(tasks, candidates, strict=True):
            norms = trials.gradient_norms(task, dreams) if len(dreams) > count else [None] * count
            seed = derive_seed(self.context.seed, occasion, task.name)
            chosen = select_dreams(norms, count, settings.random_share, seed)
            kept.append([dreams[i] for i in chosen])
        return kept

    def generate(self, prompts: Sequence[Ids], limit: int, seeds: Sequence[int]) -> list[list[int]]:
        model, settings, replies = self.context.model, self.settings, []
        if not settings.random_expert:
            return super().generate(prompts, limit, seeds)
        size = max(1, 4 * model.batch_tokens // (max(map(len, prompts)) + limit))
        size = size if model.batches_any_lengths else 1
        for start in range(0, len(prompts), size):
            batch, batch_seeds = prompts[start : start + size], seeds[start : start + size]
            sampler = make_sampler(batch_seeds, limit, settings.temperature, settings.top_p)
            with random_experts(self._memory, batch_seeds):
                replies += decode_batch(model, batch, [limit] * len(batch), sampler, keep_rows=True)
        return replies


@contextmanager
def random_experts(memory: Memory, seeds: Sequence[int]) -> Iterator[None]:
    """For each row of a pass and each block, hold open the gate of one expert, of any level."""
    counts = [memory.expert_count(level) for level in range(len(memory.levels))]
    blocks = len(memory.levels[0])
    drawn = [np.random.default_rng([seed, 1]).integers(sum(counts), size=blocks) for seed in seeds]
    is_open = torch.nn.functional.one_hot(torch.from_numpy(np.array(drawn)), sum(counts))
    for level, part in zip(memory.levels, is_open.split(counts, -1), strict=True):
        for block, layer in enumerate(level):
            layer.open_gates = part[:, block, None].to(layer.expert_gate.device, torch.bool)
    try:
        yield
    finally:
        for layer in chain(*memory.levels):
            layer.open_gates = None


def _check_reading(settings: FullSleepSettings, tasks: Sequence[Task]) -> None:
    """Refuse a task that is too short for the level before the slowest to be consolidated."""
    needed, wake = settings.memory.active_intervals[-2:][0], settings.wake
    batches = math.ceil(sum(len(task.learn) for task in tasks) / wake.batch_size) * wake.epochs
    if batches < needed:
        raise BadInput(
            f"{tasks[0].name} is read in {batches} batches, but the slowest memory level learns "
            f"nothing before batch {needed}; raise method.wake.epochs, or shorten "
            "method.memory.intervals"
        )
