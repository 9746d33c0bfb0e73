"""Full Sleep (Language Models Need Sleep, arXiv 2606.03979): consolidation, then dreaming."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch

from search_spaces.schema.methods.dreaming.full_sleep import FullSleepSettings
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode
from trainables.method import Advance, State
from trainables.methods.dreaming.adapter_training import preserve_requires_grad
from trainables.methods.dreaming.inner_trials import NO_EDIT, Dream, InnerTrials, derive_seed
from trainables.methods.dreaming.reading import check_batches, read_task, waking_sleep
from trainables.methods.dreaming.seal import Seal
from trainables.methods.dreaming.selection import select_dreams
from trainables.methods.dreaming.stream import Stream, check_stream
from trainables.methods.sleep.consolidation import encoder_data
from trainables.methods.sleep.memory import Memory
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import decode_batch, make_sampler
from trainables.self_edits import Practice, Task
from trainables.store.hashing import digest
from trainables.store.records import Exhibits


class FullSleep(Seal):
    """SEAL's rounds, from a model that has first read the task into memory levels with `Sleep`.

    Each task starts with an empty memory, and only the generator's adapters outlast it. Dreams are
    written with a random expert switched fully on, and those with the largest gradients are tried.

    On a benchmark that is a `Stream` of rows to learn, one memory reads all the episodes. Each has
    its own rounds, and the memory then reads the rewarded dreams too.
    """

    schema = FullSleepSettings
    settings: FullSleepSettings
    _memory: Memory
    _stream: Stream | None = None

    @classmethod
    def rounds(cls, settings: Any) -> int:
        return settings.rounds if settings.dreaming else 0

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        super().check(settings, episodes)
        full_sleep = FullSleepSettings(**settings.method.arguments)
        check_stream(full_sleep, (e for e in episodes if not isinstance(e, Practice)))
        for episode in episodes:
            for exercise in episode.exercises if isinstance(episode, Practice) else ():
                _check_reading(full_sleep, [exercise.task])
        memory = full_sleep.memory
        return encoder_data(memory) if len(memory.active_intervals) > 1 else {}

    @classmethod
    def can_learn(cls, episode: Episode) -> bool:
        return isinstance(episode, Practice) or bool(episode.learn)

    def begin(self, episode: Episode, state: State | None = None) -> None:
        if not isinstance(episode, Practice):
            self._stream = self._stream or Stream(self.context, self.settings)
            self._memory = self._stream.sleep.memory
            episode, state = self._stream.begin(episode, state)
        super().begin(episode, state)

    def advance(self) -> Advance:
        if not (stream := self._stream):
            return super().advance()
        rounds, advances = self.rounds(self.settings), []
        if not self._round:
            advances.append(stream.read_first())
        if rounds:
            advance, rewarded = self.run_round()
            advances.append(advance)
            stream.keep(rewarded)
        if self._round == rounds:
            advances.append(stream.read_second())
        return _joined(advances)

    def state(self) -> State:
        return self._stream.added_to(super().state()) if self._stream else super().state()

    def close(self) -> None:
        if self._stream:
            self._stream.sleep.close()

    def groups(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        return super().groups(tasks) if self._stream else [[task] for task in tasks]

    @contextmanager
    def inner_trials(self, tasks: Sequence[Task]) -> Iterator[InnerTrials]:
        rows = tuple(row for task in tasks for row in task.learn)
        with super().inner_trials(tasks) as trials, ExitStack() as stack:
            if self._stream:
                yield replace(trials, key=digest(trials.key, self._stream.key))
                return
            _check_reading(self.settings, tasks)

            @cache
            def consolidate() -> None:
                stack.enter_context(preserve_requires_grad(trials.context.model))
                sleep = waking_sleep(trials.context, self.settings)
                stack.callback(sleep.close)
                read_task(sleep, rows, self.settings)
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
    rows, levels = sum(len(task.learn) for task in tasks), len(settings.memory.active_intervals)
    check_batches(settings, tasks[0].name, rows, max(0, levels - 2))


def _joined(advances: Sequence[Advance]) -> Advance:
    """The latest of each logged value, and all the tables' rows."""
    logged: dict[str, float] = {}
    exhibits: Exhibits = defaultdict(list)
    for advance in advances:
        logged |= advance.logged
        for name, rows in advance.exhibits.items():
            exhibits[name] += rows
    return Advance(logged, exhibits=dict(exhibits))
