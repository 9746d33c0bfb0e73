"""Knowledge Seeding: one expert learns what an update is about to take from the model.

The loss is α·L_GKD − (1−α)·mean[(r − r̄)·mean-token log S(ŷ)]. Teacher and student are the same
modules, run with and without the pending transfer.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from search_spaces import sleep
from trainables.data.sampling import micro_batches
from trainables.method import Context
from trainables.modeling.chat import Tokens
from trainables.modeling.head import label_logprobs
from trainables.modeling.labels import label_places
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.packing import Ids
from trainables.sleep.divergence import divergences
from trainables.sleep.encoder import located_encoder
from trainables.sleep.memory import Memory, Transfer
from trainables.sleep.rewards import edit_reward, semantic_rewards
from trainables.training.sampling import continued
from trainables.training.stepping import take_step

# The most logits that exist at once; more are taken in slices, and computed again going back.
_SLICE = 2**25


@dataclass(frozen=True)
class Lesson:
    """One prompt's part in a step. Each sample comes with the weight of each of its tokens."""

    distilled: Sequence[tuple[Tokens, float]]
    """The weight is on the divergence from the teacher."""
    reinforced: Sequence[tuple[Tokens, float]] = ()
    """The weight is on the student's log-probability."""


@dataclass(frozen=True)
class Consolidated:
    transfer: Transfer
    divergence_before: float
    divergence_after: float
    """Per token, on one batch of the teacher's samples that was drawn apart from the steps'."""
    reward: float | None
    """The mean over all of the student's continuations."""


class Consolidation:
    def __init__(self, context: Context, memory: Memory, settings: sleep.Sleep) -> None:
        self._context, self._model, self._memory = context, context.model, memory
        self._settings = settings
        self._encoder = located_encoder(settings.encoder) if settings.semantic_weight else None

    def run(
        self, level: int, prompts: Sequence[Ids], seed: Sequence[int], lr: float | None = None
    ) -> Consolidated:
        """Train and activate the next level's expert. The caller then updates `level`.

        `lr` is the rate at which the level learned, if that was not the trial's own.
        """
        context, memory, settings = self._context, self._memory, self._settings
        random = np.random.default_rng(seed)
        slots = settings.slots if settings.expansion else 0
        transfer = memory.plan(level, slots, int(random.integers(2**32)))
        size = settings.prompts or context.train.batch_size
        # Every prompt is drawn once before any is drawn again.
        order = np.resize(random.permutation(len(prompts)), size * (settings.steps + 1))
        written = self._samples([prompts[i] for i in order.tolist()], random)
        probe, *batches = (written[at : at + size] for at in range(0, len(written), size))
        before, rewards = self._divergence(transfer, probe), []
        peak = (context.lr if lr is None else lr) * settings.lr_scale
        with memory.teaching(transfer), closing(context.build_engine()) as engine:
            for step, batch in enumerate(batches):
                lessons, earned = self.lessons(transfer, batch, random)
                rewards += earned
                rate = peak * (1 - step / settings.steps)
                take_step(context, engine, size, partial(self._share, transfer, lessons), rate)
        after = self._divergence(transfer, probe)
        memory.activate(transfer)
        return Consolidated(transfer, before, after, float(np.mean(rewards)) if rewards else None)

    def lessons(
        self, transfer: Transfer, teachers: Sequence[Tokens], random: np.random.Generator
    ) -> tuple[list[Lesson], list[float]]:
        """What one step trains on, given the teacher's samples, and the rewards behind it."""
        settings, count = self._settings, len(teachers)
        prompts = [row.ids[: row.prompt_length] for row in teachers] if settings.on_policy else []
        cut = [self._cut(row, random) for row in teachers] if settings.imitation_weight else []
        targets = [row for row in cut for _ in range(settings.continuations)]
        starts = [row.ids[: row.prompt_length] for row in targets]
        with self._memory.student(transfer):
            written = self._samples(prompts + starts, random)
        students = written[: len(prompts)]
        # A continuation has only the room that the teacher had left after the prefix.
        ends = np.repeat(
            [row.prompt_length for row in teachers[: len(cut)]], settings.continuations
        )
        attempts = [
            Tokens(row.ids[: end + settings.max_new_tokens], row.prompt_length)
            for row, end in zip(written[len(prompts) :], ends, strict=True)
        ]
        rewards = self._rewards(attempts, targets).reshape(-1, settings.continuations)
        advantages = (rewards - rewards.mean(1, keepdims=True)).flatten().tolist()
        alpha = 1 - settings.imitation_weight
        sides = [
            (rows, alpha * share / sum(len(row.labels) for row in rows))
            for rows, share in ((teachers, 1 - settings.on_policy), (students, settings.on_policy))
            if share
        ]
        reinforced: list[list[tuple[Tokens, float]]] = [[] for _ in teachers]
        for i, (row, advantage) in enumerate(zip(attempts, advantages, strict=True)):
            if abs(advantage) > 1e-9:
                weight = (1 - alpha) * advantage / len(attempts) / len(row.labels)
                reinforced[i // settings.continuations].append((row, weight))
        lessons = [
            Lesson([(rows[i], weight) for rows, weight in sides], reinforced[i])
            for i in range(count)
        ]
        return lessons, rewards.flatten().tolist()

    def loss(self, transfer: Transfer, lessons: Sequence[Lesson]) -> Tensor:
        model = self._model
        distilled = [each for lesson in lessons for each in lesson.distilled]
        reinforced = [each for lesson in lessons for each in lesson.reinforced]
        rows = [row for row, _ in distilled + reinforced]
        with torch.no_grad():
            read = [self._for_teacher(row) for row, _ in distilled]
            teacher = model.run([row.ids[:-1] for row in read])
        with self._memory.student(transfer):
            student = model.run([row.ids[:-1] for row in rows])
        places = label_places(rows, student.places)
        weights = np.array([weight for row, weight in distilled + reinforced for _ in row.labels])
        taught = label_places(read, teacher.places)
        # Samples that begin alike share positions, whose divergence is then computed once.
        own, first, shared = np.unique(
            places[: len(taught)], return_index=True, return_inverse=True
        )
        beta = self._settings.beta
        values = head_divergences(model, teacher.states[taught[first]], student.states[own], beta)
        loss = (values * values.new_tensor(np.bincount(shared, weights[: len(taught)]))).sum()
        if reinforced:
            states = student.states[places[len(taught) :]]
            labels = [label for row, _ in reinforced for label in row.labels]
            chosen = torch.tensor(labels, device=model.device)
            values = label_logprobs(model.head, states, chosen, model.vocabulary)
            loss = loss - (values * values.new_tensor(weights[len(taught) :])).sum()
        return loss

    def _share(self, transfer: Transfer, lessons: Sequence[Lesson], part: Sequence[int]) -> Tensor:
        return self.loss(transfer, [lessons[i] for i in part])

    def _for_teacher(self, row: Tokens) -> Tokens:
        """Override to give the teacher another prompt than the student."""
        return row

    @torch.no_grad()
    def _divergence(self, transfer: Transfer, rows: Sequence[Tokens]) -> float:
        world, weight = self._context.world, 1 / sum(len(row.labels) for row in rows)
        parts = micro_batches(
            range(len(rows)), world.rank, world.size, self._context.train.micro_batch_size
        )
        lessons = [Lesson([(row, weight)]) for row in rows]
        with self._model.autocast():
            own = sum(float(self._share(transfer, lessons, part)) for part in parts if part)
        return sum(world.gather(own))

    def _samples(self, prompts: Sequence[Ids], random: np.random.Generator) -> list[Tokens]:
        most = self._settings.max_new_tokens
        return continued(self._context, prompts, most, random, self._settings.temperature)

    def _cut(self, sample: Tokens, random: np.random.Generator) -> Tokens:
        """The sample, with a random prefix counted as its prompt."""
        given = int(random.uniform(*self._settings.prefix) * len(self._words(sample)))
        return Tokens(sample.ids, sample.prompt_length + given)

    def _words(self, sample: Tokens) -> Ids:
        chat, labels = self._model.chat, sample.labels
        for end in (chat.end_of_turn, (chat.tokenizer.eos_token_id,)):
            if labels[-len(end) :] == end:
                return labels[: -len(end)]
        return labels

    def _rewards(
        self, attempts: Sequence[Tokens], targets: Sequence[Tokens]
    ) -> NDArray[np.float64]:
        """r = γ·r_sem + (1−γ)·r_abs"""
        settings, decode = self._settings, self._model.chat.decode
        pairs = list(zip(map(self._words, attempts), map(self._words, targets), strict=True))
        edits = np.array([edit_reward(*pair, settings.max_distance) for pair in pairs])
        if not self._encoder:
            return edits
        texts = [(decode(own), decode(target)) for own, target in pairs]
        # One rank's verdicts, since another's device may round a cosine to the other side.
        meant = self._context.world.gather(
            semantic_rewards(self._encoder, texts, settings.similarity)
        )[0]
        return settings.gamma * meant + (1 - settings.gamma) * edits


def head_divergences(model: LanguageModel, teacher: Tensor, student: Tensor, beta: float) -> Tensor:
    """From the head's inputs."""
    head, rows = model.head, max(1, _SLICE // model.vocabulary)

    def of_slice(teacher: Tensor, student: Tensor) -> Tensor:
        return divergences(head(teacher), head(student), beta)

    if len(student) <= rows:
        return of_slice(teacher, student)
    slices = zip(teacher.split(rows), student.split(rows), strict=True)
    return torch.cat([checkpoint(of_slice, *part, use_reentrant=False) for part in slices])
