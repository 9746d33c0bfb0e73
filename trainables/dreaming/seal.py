"""SEAL (Self-Adapting Language Models, arXiv 2506.10943): ReST-EM on the model's own edits."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, ClassVar

import torch
from safetensors.torch import save
from torch import Tensor

from search_spaces import dreaming
from search_spaces.errors import BadInput
from search_spaces.sweep import CellSettings, TrialSettings
from search_spaces.train import Train
from trainables.data.sampling import streamed_rows
from trainables.dreaming.adaptation import TestTimeTraining
from trainables.dreaming.choosing import rewards
from trainables.dreaming.parent import NO_EDIT, Dream, Parent, seed_of
from trainables.dreaming.tuning import adapter_on, changed, fit
from trainables.interfaces import Episode
from trainables.method import Advance, Context, State
from trainables.modeling.chat import Tokens
from trainables.modeling.generation import sampled
from trainables.modeling.packing import Ids
from trainables.self_edits import Edit, Exercise, Practice, Task
from trainables.store.hashing import digest

_TASKS_SHOWN = 3


@dataclass(frozen=True)
class Practised:
    """One task's part in a round."""

    name: str
    before: float
    """The parent's own score."""
    scores: list[float | None]
    texts: list[str | None]
    tokens: list[Tokens | None]
    """An entry for each dream. A failed attempt has no score."""


class Seal(TestTimeTraining):
    """A unit is one round: dream, try each dream, and learn those that are rewarded."""

    schema: ClassVar[type[dreaming.SelfEditing]] = dreaming.Seal
    settings: dreaming.SelfEditing

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context, **settings)
        self._merged: list[dict[str, Tensor]] = []

    @classmethod
    def rounds(cls, settings: Any) -> int:
        return settings.rounds

    @classmethod
    def count_units(cls, train: Train, episode: Episode, settings: dict[str, Any]) -> int:
        return max(1, cls.rounds(cls.schema(**settings)))

    @classmethod
    def check(cls, settings: TrialSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        read, own = super().check(settings, episodes), cls.schema(**settings.method.arguments)
        for key in settings.search.space if isinstance(settings, CellSettings) else ():
            if key in ("method.rounds", "method.dreaming"):
                raise BadInput(f"{key} decides a trial's length; make it an axis of `cells`")
        for episode in episodes if cls.rounds(own) else ():
            assert isinstance(episode, Practice)
            if (count := len(episode.exercises)) < (own.tasks or 1):
                raise BadInput(
                    f"a round takes {own.tasks or 1} practice tasks, but the benchmark has "
                    f"{count}; give it more, or lower method.tasks"
                )
        return read

    def begin(self, episode: Episode, state: State | None = None) -> None:
        assert isinstance(episode, Practice)
        self._exercises = episode.exercises
        self._round = state.rank_state["round"] if state else 0
        adapters: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, weight in state.weights.items() if state else ():
            _, number, own = name.split(".", 2)
            adapters[int(number)][own] = weight
        for _, adapter in sorted(adapters.items()):
            self._merge(adapter)

    def advance(self) -> Advance:
        settings = self.settings
        if not self.rounds(settings):
            return Advance()
        self._round += 1
        pool, size = len(self._exercises), settings.tasks or len(self._exercises)
        places = range((self._round - 1) * size, self._round * size)
        exercises = [self._exercises[i] for i in streamed_rows(pool, places, self.context.seed, ())]
        practised = self.shared_out(
            [exercise.task for exercise in exercises],
            partial(self.dreams, count=settings.dreams, occasion=self._round),
            lambda parent, number, dreams: self._practise(parent, exercises[number], dreams),
        )
        earned = self.rewarded(practised)
        lessons = [
            tokens
            for each, own in zip(practised, earned, strict=True)
            for tokens, reward in zip(each.tokens, own, strict=True)
            if reward and tokens
        ]
        learned = {"generator_loss": self._learn(lessons)} if lessons else {}
        summary = _summary(practised, earned)
        exhibits = {"rounds": [summary], "dreams": _samples(practised, earned)}
        logged = {key: float(value) for key, value in summary.items()}
        return Advance(logged | learned, exhibits=exhibits)

    def state(self) -> State:
        weights = {
            f"generator.{number}.{name}": weight
            for number, adapter in enumerate(self._merged)
            for name, weight in adapter.items()
        }
        return State(weights, {"round": self._round})

    def rewarded(self, practised: Sequence[Practised]) -> list[list[bool]]:
        return [rewards(self.settings.reward, each.before, each.scores) for each in practised]

    def test_dreams(self, parent: Parent, tasks: Sequence[Task]) -> list[list[Dream]]:
        # Every round is tested with the same draws, so that rounds differ by the generator alone.
        return self.dreams(parent, tasks, self.settings.test_dreams, occasion=0)

    def dreams(
        self, parent: Parent, tasks: Sequence[Task], count: int, occasion: int
    ) -> list[list[Dream]]:
        """So many for each task, all written in shared batches."""
        model, most = self.context.model, self.settings.max_new_tokens
        asked = [(task, i) for task in tasks for i in range(count)]
        prompts = [model.chat.prompt(task.request()) for task, _ in asked]
        seeds = [seed_of(self.context.seed, occasion, task.name, i) for task, i in asked]
        rooms = [min(most, (model.window or math.inf) - len(prompt)) for prompt in prompts]
        written: dict[int, list[int]] = {}
        for room in set(rooms):
            alike = [i for i, own in enumerate(rooms) if own == room]
            work = [prompts[i] for i in alike], max(1, int(room)), [seeds[i] for i in alike]
            found = parent.stored(("dreams", work), partial(self.write, *work))
            written.update(zip(alike, found, strict=True))
        end, dreams = model.chat.end_of_turn, []
        for i, (task, _) in enumerate(asked):
            text, ended = model.chat.decode(written[i]), len(written[i]) < rooms[i]
            reply = (*written[i], *end)[: int(rooms[i])] if ended else tuple(written[i])
            tokens = Tokens(prompts[i] + reply, len(prompts[i]))
            dreams.append(Dream(task.edit(text), text, tokens))
        return [dreams[at : at + count] for at in range(0, len(dreams), count)]

    def write(self, prompts: Sequence[Ids], most: int, seeds: Sequence[int]) -> list[list[int]]:
        settings = self.settings
        model = self.context.model
        return sampled(model, prompts, most, seeds, settings.temperature, settings.top_p)

    def _practise(self, parent: Parent, exercise: Exercise, dreams: list[Dream]) -> Practised:
        def score(edit: Edit | None, repeats: int) -> float | None:
            scores = []
            for repeat in range(repeats):
                if not (found := parent.answers(edit, [exercise.task], repeat)):
                    return None
                # Stored too, since a judge may cost money and change its mind.
                marked = partial(exercise.score, found[0])
                scores.append(parent.stored(("score", exercise, found), marked))
            return fmean(scores)

        return Practised(
            exercise.task.name,
            score(NO_EDIT, 1) or 0.0,
            [score(dream.edit, self.settings.repeats) for dream in dreams],
            [dream.text for dream in dreams],
            [dream.tokens for dream in dreams],
        )

    def _learn(self, lessons: Sequence[Tokens]) -> float:
        """The M-step, on all ranks together."""
        model, own = self.context.model, self.settings.generator
        context = changed(self.context, own.lr, epochs=own.epochs, batch_size=own.batch_size)
        seed = seed_of(context.seed, "generator", self._round)
        with adapter_on(model, own, seed):
            loss = fit(context, lessons, seed)
            named = model.module.named_parameters()
            adapter = {name: p.detach().cpu().clone() for name, p in named if p.requires_grad}
        self._merge(adapter)
        return loss

    @torch.no_grad()
    def _merge(self, adapter: dict[str, Tensor]) -> None:
        model = self.context.model
        with adapter_on(model, self.settings.generator, 0) as adapted:
            for name, weight in adapter.items():
                model.module.get_parameter(name).copy_(weight)
            adapted.merge_adapter()
        model.digest = None
        self._merged.append(adapter)
        self.key = digest(self.key, hashlib.sha256(save(adapter)).hexdigest())


def _summary(practised: Sequence[Practised], earned: Sequence[Sequence[bool]]) -> dict[str, float]:
    scores = [score for each in practised for score in each.scores]
    improved = [
        flag for each in practised for flag in rewards("improved", each.before, each.scores)
    ]
    return {
        "dreams": len(scores),
        "reward": fmean(reward for own in earned for reward in own),
        "improved": fmean(improved),
        "failed": fmean(score is None for score in scores),
        "practice_before": fmean(each.before for each in practised),
        "practice_after": fmean(score or 0.0 for score in scores),
    }


def _samples(
    practised: Sequence[Practised], earned: Sequence[Sequence[bool]]
) -> list[dict[str, Any]]:
    """The first tasks' dreams, whatever they earned."""
    return [
        {"task": each.name, "dream": text, "before": each.before, "after": score}
        | {"reward": int(reward)}
        for each, own in zip(practised[:_TASKS_SHOWN], earned, strict=False)
        for text, score, reward in zip(each.texts, each.scores, own, strict=True)
    ]
