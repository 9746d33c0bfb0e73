"""Full Sleep (Language Models Need Sleep, arXiv 2606.03979): consolidation, then dreaming."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from search_spaces import dreaming
from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.dreaming.choosing import selected
from trainables.dreaming.parent import NO_EDIT, Dream, Parent, seed_of
from trainables.dreaming.seal import Seal
from trainables.dreaming.tuning import changed, trainable_restored
from trainables.interfaces import Episode
from trainables.modeling.generation import decoded, drawing
from trainables.modeling.packing import Ids
from trainables.self_edits import Practice, Task
from trainables.sleep.encoder import located_encoder
from trainables.sleep.memory import Memory
from trainables.sleep.sleep import Sleep
from trainables.store.hashing import digest


class FullSleep(Seal):
    """Each task is read into an empty memory, and that model is the parent of its dreams.

    Only the generator's adapters outlast a task.
    """

    schema = dreaming.FullSleep
    settings: dreaming.FullSleep
    _memory: Memory

    @classmethod
    def rounds(cls, settings: Any) -> int:
        return settings.rounds if settings.dreaming else 0

    @classmethod
    def check(cls, settings: TrialSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        read, own = (
            super().check(settings, episodes),
            dreaming.FullSleep(**settings.method.arguments),
        )
        for episode in episodes:
            assert isinstance(episode, Practice)
            for exercise in episode.exercises:
                _check_reading(own, [exercise.task])
        memory = own.memory
        uses_encoder = memory.semantic_weight and len(memory.schedule) > 1
        return read | ({"encoder": located_encoder(memory.encoder).digest} if uses_encoder else {})

    def groups(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        return [[task] for task in tasks]

    @contextmanager
    def parent(self, tasks: Sequence[Task]) -> Iterator[Parent]:
        wake, rows = self.settings.wake, tuple(row for task in tasks for row in task.learn)
        _check_reading(self.settings, tasks)
        with super().parent(tasks) as parent, ExitStack() as held:

            @cache
            def consolidate() -> None:
                lr = parent.context.lr * wake.lr_scale
                context = changed(
                    parent.context, lr, epochs=wake.epochs, batch_size=wake.batch_size
                )
                held.enter_context(trainable_restored(context.model))
                sleep = held.enter_context(
                    closing(Sleep(context, **self.settings.memory.arguments))
                )
                sleep.begin(Episode(learn=rows))
                for _ in range(wake.epochs):
                    sleep.advance()
                self._memory = sleep.memory
                held.callback(delattr, self, "_memory")

            yield replace(parent, key=digest(parent.key, rows), prepare=consolidate)

    def dreams(
        self, parent: Parent, tasks: Sequence[Task], count: int, occasion: int
    ) -> list[list[Dream]]:
        settings = self.settings
        if not settings.dreaming:
            return [[Dream(NO_EDIT)] for _ in tasks]
        if not settings.gradient_selection:
            return super().dreams(parent, tasks, count, occasion)
        candidates = super().dreams(parent, tasks, round(count / settings.kept_share), occasion)
        kept = []
        for task, own in zip(tasks, candidates, strict=True):
            norms = parent.gradient_norms(task, own) if len(own) > count else [None] * count
            seed = seed_of(self.context.seed, occasion, task.name)
            kept.append([own[i] for i in selected(norms, count, settings.random_share, seed)])
        return kept

    def write(self, prompts: Sequence[Ids], most: int, seeds: Sequence[int]) -> list[list[int]]:
        model, settings, written = self.context.model, self.settings, []
        if not settings.random_expert:
            return super().write(prompts, most, seeds)
        size = max(1, 4 * model.batch_tokens // (max(map(len, prompts)) + most))
        size = size if model.batches_any_rows else 1
        for at in range(0, len(prompts), size):
            own = seeds[at : at + size]
            with random_experts(self._memory, own):
                choose = drawing(own, most, settings.temperature, settings.top_p)
                written += decoded(
                    model, prompts[at : at + size], [most] * len(own), choose, keep_rows=True
                )
        return written


@contextmanager
def random_experts(memory: Memory, seeds: Sequence[int]) -> Iterator[None]:
    """For each row of a pass and each block, hold open the gate of one expert, of any level."""
    counts = [memory.expert_count(level) for level in range(len(memory.levels))]
    blocks = len(memory.levels[0])
    drawn = [np.random.default_rng([seed, 1]).integers(sum(counts), size=blocks) for seed in seeds]
    opened = torch.nn.functional.one_hot(torch.from_numpy(np.array(drawn)), sum(counts))
    for level, part in zip(memory.levels, opened.split(counts, -1), strict=True):
        for block, own in enumerate(level):
            own.opened = part[:, block, None].to(own.expert_gate.device, torch.bool)
    try:
        yield
    finally:
        for level in memory.levels:
            for own in level:
                own.opened = None


def _check_reading(settings: dreaming.FullSleep, tasks: Sequence[Task]) -> None:
    """The slowest level takes part once the one before it has been consolidated."""
    needed, wake = settings.memory.schedule[-2:][0], settings.wake
    batches = math.ceil(sum(len(task.learn) for task in tasks) / wake.batch_size) * wake.epochs
    if batches < needed:
        raise BadInput(
            f"{tasks[0].name} is read in {batches} batches, but the slowest memory level learns "
            f"nothing before batch {needed}; raise method.wake.epochs, or shorten "
            "method.memory.intervals"
        )
