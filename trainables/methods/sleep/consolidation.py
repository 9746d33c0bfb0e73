"""Consolidation, the paper's Knowledge Seeding: one expert learns what an update would erase.

The teacher is the model before a level's update, and the student is the model after it, with a new
expert in the next slower level. They are the same modules, run without and with the `Transfer`.
The loss is α·L_GKD − (1−α)·mean[(r − r̄)·mean-token log S(ŷ)]. Its first term distils the teacher
on both models' samples. The second, Learning to Imitate, is REINFORCE: the student's continuation ŷ
of a prefix of a teacher's sample earns a reward r for resembling the rest of that sample.

By that loss alone, the expert does best to undo the update altogether. So the anchor, which is not
the paper's, holds the student to the updated model on the rows that the update learned.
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

from search_spaces.schema.methods.sleep.sleep import SleepSettings
from trainables.interfaces import Example
from trainables.method import Context
from trainables.methods.sleep.divergence import divergences
from trainables.methods.sleep.memory import Growth, Memory, Transfer
from trainables.methods.sleep.rewards import edit_reward, semantic_rewards
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import label_logprobs
from trainables.modeling.forward.packing import Ids
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.labels import label_indices
from trainables.modeling.sentence_encoder import locate_encoder
from trainables.training.sampling import sample_continuations
from trainables.training.step import local_micro_batches, take_step

# The most logits that exist at once; more are taken in slices, and computed again going back.
_SLICE = 2**25


@dataclass(frozen=True)
class WeightedSamples:
    """The samples of one prompt, each with the weight that its tokens have in the step's loss."""

    distilled: Sequence[tuple[Tokens, float]]
    """The weight is on the divergence from the teacher."""
    reinforced: Sequence[tuple[Tokens, float]] = ()
    """The weight is on the student's log-probability."""
    anchored: Sequence[tuple[Tokens, float]] = ()
    """Rows that the update learned. The weight is on the divergence from the updated model."""


@dataclass(frozen=True)
class ConsolidationResult:
    transfer: Transfer
    divergence_before: float
    divergence_after: float
    """Per token, on one batch of the teacher's samples that was drawn apart from the steps'."""
    reward: float | None
    """The mean over all of the student's continuations."""


def encoder_data(settings: SleepSettings) -> dict[str, str]:
    """What `Method.check` returns for consolidation: its sentence encoder, if it uses one."""
    return {"encoder": locate_encoder(settings.encoder).digest} if settings.semantic_weight else {}


class Consolidation:
    """Samples from teacher and student, and trains the expert of a `Transfer` on the samples."""

    def __init__(self, context: Context, memory: Memory, settings: SleepSettings) -> None:
        self._context, self._model, self._memory = context, context.model, memory
        self._settings = settings
        self._encoder = locate_encoder(settings.encoder) if settings.semantic_weight else None

    def run(
        self,
        level: int,
        prompts: Sequence[Ids],
        seed: Sequence[int],
        lr: float | None = None,
        growth: Growth = Growth.NEW_OR_OLDEST,
        learned: Sequence[Example] = (),
    ) -> ConsolidationResult:
        """Train and activate the next level's expert. The caller then updates `level`.

        `lr` is the rate at which the level learned, if that was not the trial's own, and `learned`
        are the rows of its pending steps.
        """
        context, memory, settings = self._context, self._memory, self._settings
        random = np.random.default_rng(seed)
        slots = settings.slots if settings.expansion else 0
        transfer = memory.plan(level, slots, int(random.integers(2**32)), growth)
        size = settings.prompts or context.train.batch_size
        # Every prompt is drawn once before any is drawn again.
        order = np.resize(random.permutation(len(prompts)), size * (settings.steps + 1))
        with memory.as_teacher():
            sampled = self._sample([prompts[i] for i in order.tolist()], random)
        probe, *batches = (sampled[i : i + size] for i in range(0, len(sampled), size))
        before, rewards = self._divergence(transfer, probe), []
        peak = (context.lr if lr is None else lr) * settings.lr_scale
        with memory.training_expert(transfer), closing(context.build_engine()) as engine:
            for step, batch in enumerate(batches):
                samples, step_rewards = self.weighted_samples(transfer, batch, random)
                samples = self.with_anchor(samples, learned, random)
                rewards += step_rewards
                rate = peak * (1 - step / settings.steps)
                take_step(context, engine, samples, partial(self.loss, transfer), rate)
        after = self._divergence(transfer, probe)
        memory.activate(transfer)
        reward = float(np.mean(rewards)) if rewards else None
        return ConsolidationResult(transfer, before, after, reward)

    def weighted_samples(
        self, transfer: Transfer, teachers: Sequence[Tokens], random: np.random.Generator
    ) -> tuple[list[WeightedSamples], list[float]]:
        """What one step trains on, given the teacher's samples, and the rewards behind it."""
        settings = self._settings
        prompts = [row.ids[: row.prompt_length] for row in teachers] if settings.on_policy else []
        imitated = teachers if settings.imitation_weight else []
        cut = [self._with_random_prefix(row, random) for row in imitated]
        targets = [row for row in cut for _ in range(settings.continuations)]
        starts = [row.ids[: row.prompt_length] for row in targets]
        with self._memory.as_student(transfer):
            sampled = self._sample(prompts + starts, random)
        students = sampled[: len(prompts)]
        # A continuation has only the room that the teacher had left after the prefix.
        prompt_lengths = [row.prompt_length for row in imitated]
        ends = np.repeat(prompt_lengths, settings.continuations)
        attempts = [
            Tokens(row.ids[: end + settings.max_new_tokens], row.prompt_length)
            for row, end in zip(sampled[len(prompts) :], ends, strict=True)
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
        distilled = [[(rows[i], weight) for rows, weight in sides] for i in range(len(teachers))]
        return list(map(WeightedSamples, distilled, reinforced)), rewards.flatten().tolist()

    def with_anchor(
        self,
        samples: list[WeightedSamples],
        learned: Sequence[Example],
        random: np.random.Generator,
    ) -> list[WeightedSamples]:
        """Add up to a batch of the `learned` rows, and no more of them than there are prompts.

        Each counts as a prompt of its own, so that micro-batches bound the memory of a pass.
        """
        settings = self._settings
        if not (settings.anchor and learned):
            return samples
        count = min(len(samples), self._context.train.batch_size)
        drawn = random.permutation(len(learned))[:count]
        rows = [row for i in drawn if (row := self._model.chat.encode(learned[i])).labels]
        tokens = sum(len(row.labels) for row in rows)
        weight = settings.anchor * (1 - settings.imitation_weight)
        return samples + [WeightedSamples((), anchored=[(row, weight / tokens)]) for row in rows]

    def loss(self, transfer: Transfer, samples: Sequence[WeightedSamples]) -> Tensor:
        """These prompts' contribution to the step's loss."""
        model = self._model
        distilled = [pair for group in samples for pair in group.distilled]
        reinforced = [pair for group in samples for pair in group.reinforced]
        anchored = [pair for group in samples for pair in group.anchored]
        pairs = distilled + anchored + reinforced
        rows = [row for row, _ in pairs]
        if distilled:
            with self._memory.as_teacher():
                teacher = self._target_states([self._for_teacher(row) for row, _ in distilled])
        with self._memory.as_student(transfer):
            student = model.run([row.ids[:-1] for row in rows])
        indices = label_indices(rows, student.token_indices)
        weights = np.array([weight for row, weight in pairs for _ in row.labels])
        count = sum(len(row.labels) for row, _ in distilled)
        loss = torch.zeros((), device=model.device)
        if distilled:
            # Samples that begin alike share positions, whose divergence is then computed once.
            own, first, inverse = np.unique(indices[:count], return_index=True, return_inverse=True)
            values = head_divergences(
                model, teacher[first], student.states[own], self._settings.beta
            )
            loss = (values * values.new_tensor(np.bincount(inverse, weights[:count]))).sum()
        if anchored:
            with self._memory.as_updated(transfer.level):
                targets = self._target_states([row for row, _ in anchored])
            part, count = slice(count, count + len(targets)), count + len(targets)
            states = student.states[indices[part]]
            values = head_divergences(model, targets, states, self._settings.beta)
            loss = loss + (values * values.new_tensor(weights[part])).sum()
        if reinforced:
            states = student.states[indices[count:]]
            labels = [label for row, _ in reinforced for label in row.labels]
            chosen = torch.tensor(labels, device=model.device)
            values = label_logprobs(model.head, states, chosen, model.vocabulary)
            loss = loss - (values * values.new_tensor(weights[count:])).sum()
        return loss

    @torch.no_grad()
    def _target_states(self, rows: Sequence[Tokens]) -> Tensor:
        """The head's inputs at the rows' labels, without a gradient."""
        output = self._model.run([row.ids[:-1] for row in rows])
        return output.states[label_indices(rows, output.token_indices)]

    def _for_teacher(self, row: Tokens) -> Tokens:
        """Override to give the teacher another prompt than the student."""
        return row

    @torch.no_grad()
    def _divergence(self, transfer: Transfer, rows: Sequence[Tokens]) -> float:
        weight = 1 / sum(len(row.labels) for row in rows)
        samples = [WeightedSamples([(row, weight)]) for row in rows]
        parts = local_micro_batches(self._context, samples)
        with self._model.autocast():
            local = sum(float(self.loss(transfer, part)) for part in parts if part)
        return sum(self._context.world.gather(local))

    def _sample(self, prompts: Sequence[Ids], random: np.random.Generator) -> list[Tokens]:
        limit, temperature = self._settings.max_new_tokens, self._settings.temperature
        return sample_continuations(self._context, prompts, limit, random, temperature)

    def _with_random_prefix(self, sample: Tokens, random: np.random.Generator) -> Tokens:
        """The sample, with a random prefix counted as its prompt."""
        length = int(random.uniform(*self._settings.prefix) * len(self._reply_ids(sample)))
        return Tokens(sample.ids, sample.prompt_length + length)

    def _reply_ids(self, sample: Tokens) -> Ids:
        """The labelled tokens, without the ones that end a reply."""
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
        pairs = [tuple(map(self._reply_ids, pair)) for pair in zip(attempts, targets, strict=True)]
        edits = np.array([edit_reward(a, b, settings.max_distance) for a, b in pairs])
        if not self._encoder:
            return edits
        texts = [(decode(attempt), decode(target)) for attempt, target in pairs]
        semantic = semantic_rewards(self._encoder, texts, settings.similarity)
        # All use rank 0's, since another device may round a cosine to the threshold's other side.
        semantic = self._context.world.gather(semantic)[0]
        return settings.gamma * semantic + (1 - settings.gamma) * edits


def head_divergences(model: LanguageModel, teacher: Tensor, student: Tensor, beta: float) -> Tensor:
    """`divergences` of the logits, from the head's inputs: (tokens, features) → (tokens,)."""
    head, rows = model.head, max(1, _SLICE // model.vocabulary)

    def of_slice(teacher: Tensor, student: Tensor) -> Tensor:
        return divergences(head(teacher), head(student), beta)

    if len(student) <= rows:
        return of_slice(teacher, student)
    slices = zip(teacher.split(rows), student.split(rows), strict=True)
    return torch.cat([checkpoint(of_slice, *part, use_reentrant=False) for part in slices])
