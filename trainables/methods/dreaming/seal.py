"""SEAL (Self-Adapting Language Models, arXiv 2506.10943): ReST-EM on the model's own edits."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, ClassVar

import torch
from safetensors.torch import save
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.methods.dreaming.seal import SealSettings, SelfEditingSettings
from search_spaces.schema.sweep import CellSettings, TrialSettings
from search_spaces.schema.train import Train
from trainables.data.sampling import streamed_rows
from trainables.interfaces import Episode
from trainables.method import Advance, Context, State
from trainables.methods.dreaming.adapter_training import fit, temporary_adapter, with_training
from trainables.methods.dreaming.inner_trials import NO_EDIT, Dream, InnerTrials, derive_seed
from trainables.methods.dreaming.selection import reward_dreams, shuffle_rewards
from trainables.methods.dreaming.test_time_training import TestTimeTraining
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import generate_sampled
from trainables.modeling.trainable_weights import add_adapter
from trainables.self_edits import Edit, Exercise, Practice, Task
from trainables.store.hashing import digest

_TASKS_IN_TABLE = 3


@dataclass(frozen=True)
class PracticeResult:
    """How one task's dreams fared in a round."""

    name: str
    before: float
    """The score without any edit."""
    dreams: list[Dream]
    scores: list[float | None]
    """One for each dream, and None for a failed attempt."""


class Seal(TestTimeTraining):
    """Learns to write better dreams, in rounds of ReST-EM. A unit is one round.

    A round writes dreams for practice tasks, gives each an inner trial, and rewards those that
    helped. An adapter, the *generator*, is then fine-tuned on the rewarded dreams and merged into
    the model. A checkpoint holds those adapters, which `begin` merges again in order.
    """

    schema: ClassVar[type[SelfEditingSettings]] = SealSettings
    settings: SelfEditingSettings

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
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        data, seal = super().check(settings, episodes), cls.schema(**settings.method.arguments)
        for key in settings.search.space:
            if key in ("method.rounds", "method.dreaming"):
                raise BadInput(f"{key} decides a trial's length; make it an axis of `cells`")
        for episode in episodes if cls.rounds(seal) else ():
            if not isinstance(episode, Practice):
                continue
            if (count := len(episode.exercises)) < (seal.tasks or 1):
                raise BadInput(
                    f"a round takes {seal.tasks or 1} practice tasks, but the benchmark has "
                    f"{count}; give it more, or lower method.tasks"
                )
        return data

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        super().check_model(settings, module)
        tied = module.get_input_embeddings().weight is module.get_output_embeddings().weight
        generator = cls.schema(**settings.method.arguments).generator
        add_adapter(module, generator, 0, "method.generator")
        ends = module.get_input_embeddings(), module.get_output_embeddings()
        if tied and any(hasattr(end, "merge") for end in ends):
            raise BadInput(
                "method.generator.targets: the model ties its head to its embeddings, so merging "
                "an adapter into one would change the other; leave both out"
            )

    def begin(self, episode: Episode, state: State | None = None) -> None:
        assert isinstance(episode, Practice)
        self._exercises = episode.exercises
        self._round = state.rank_state["round"] if state else 0
        adapters: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, weight in state.weights.items() if state else ():
            _, number, parameter = name.split(".", 2)
            adapters[int(number)][parameter] = weight
        for _, adapter in sorted(adapters.items()):
            self._merge(adapter)

    def advance(self) -> Advance:
        return self.run_round()[0] if self.rounds(self.settings) else Advance()

    def run_round(self) -> tuple[Advance, list[Dream]]:
        """One round of ReST-EM, and the dreams that it rewarded."""
        settings, pool = self.settings, len(self._exercises)
        self._round += 1
        size = min(pool, settings.tasks or pool)
        positions = range((self._round - 1) * size, self._round * size)
        indices = streamed_rows(pool, positions, self.context.seed, ())
        exercises = [self._exercises[i] for i in indices]
        results = self.map_tasks(
            [exercise.task for exercise in exercises],
            partial(self.dreams, count=settings.dreams, occasion=self._round),
            lambda trials, number, dreams: self._practise(trials, exercises[number], dreams),
        )
        rewards = self.rewarded(results)
        dreams = zip(chain(*(result.dreams for result in results)), chain(*rewards), strict=True)
        rewarded = [dream for dream, reward in dreams if reward]
        rows = [dream.tokens for dream in rewarded if dream.tokens]
        learned = {"generator_loss": self._train_generator(rows)} if rows else {}
        summary = _summary(results, rewards)
        exhibits = {"rounds": [summary], "dreams": _dream_table(results, rewards)}
        logged = {key: float(value) for key, value in summary.items()}
        return Advance(logged | learned, exhibits=exhibits), rewarded

    def state(self) -> State:
        weights = {
            f"generator.{number}.{name}": weight
            for number, adapter in enumerate(self._merged)
            for name, weight in adapter.items()
        }
        return State(weights, {"round": self._round})

    def rewarded(self, results: Sequence[PracticeResult]) -> list[list[bool]]:
        rule = self.settings.reward
        rewards = [reward_dreams(rule, result.before, result.scores) for result in results]
        if self.settings.shuffle_rewards:
            return shuffle_rewards(rewards, derive_seed(self.context.seed, "rewards", self._round))
        return rewards

    def test_dreams(self, trials: InnerTrials, tasks: Sequence[Task]) -> list[list[Dream]]:
        # Every round is tested with the same draws, so that rounds differ by the generator alone.
        return self.dreams(trials, tasks, self.settings.test_dreams, occasion=0)

    def dreams(
        self, trials: InnerTrials, tasks: Sequence[Task], count: int, occasion: int
    ) -> list[list[Dream]]:
        """`count` dreams for each task. `occasion` is the round, or 0 at a test, for the seeds."""
        model, max_tokens = self.context.model, self.settings.max_new_tokens
        requests = [(task, i) for task in tasks for i in range(count)]
        prompts = [model.chat.prompt(task.request()) for task, _ in requests]
        seeds = [derive_seed(self.context.seed, occasion, task.name, i) for task, i in requests]
        limits = [min(max_tokens, (model.window or math.inf) - len(prompt)) for prompt in prompts]
        generated: dict[int, list[int]] = {}
        for limit in set(limits):
            group = [i for i in range(len(requests)) if limits[i] == limit]
            arguments = [prompts[i] for i in group], max(1, int(limit)), [seeds[i] for i in group]
            replies = trials.cached(("dreams", arguments), partial(self.generate, *arguments))
            generated.update(zip(group, replies, strict=True))
        end, dreams = model.chat.end_of_turn, []
        for i, (task, _) in enumerate(requests):
            text, ended = model.chat.decode(generated[i]), len(generated[i]) < limits[i]
            reply = (*generated[i], *end)[: int(limits[i])] if ended else tuple(generated[i])
            tokens = Tokens(prompts[i] + reply, len(prompts[i]))
            dreams.append(Dream(task.edit(text), text, tokens))
        return [dreams[start : start + count] for start in range(0, len(dreams), count)]

    def generate(self, prompts: Sequence[Ids], limit: int, seeds: Sequence[int]) -> list[list[int]]:
        model, settings = self.context.model, self.settings
        return generate_sampled(model, prompts, limit, seeds, settings.temperature, settings.top_p)

    def _practise(
        self, trials: InnerTrials, exercise: Exercise, dreams: list[Dream]
    ) -> PracticeResult:
        def score(edit: Edit | None, repeats: int) -> float | None:
            scores = []
            for repeat in range(repeats):
                if not (answers := trials.answers(edit, [exercise.task], repeat)):
                    return None
                # Cached too, since a judge may cost money and change its mind.
                grade = partial(exercise.score, answers[0])
                scores.append(trials.cached(("score", exercise, answers), grade))
            return fmean(scores)

        before = score(NO_EDIT, 1) or 0.0
        scores = [score(dream.edit, self.settings.repeats) for dream in dreams]
        return PracticeResult(exercise.task.name, before, dreams, scores)

    def _train_generator(self, rows: Sequence[Tokens]) -> float:
        """The M-step, on all ranks together."""
        model, lora = self.context.model, self.settings.generator
        context = with_training(self.context, lora.lr, lora.epochs, lora.batch_size)
        seed = derive_seed(context.seed, "generator", self._round)
        with temporary_adapter(model, lora, seed):
            loss = fit(context, rows, seed)
            named = model.module.named_parameters()
            adapter = {name: p.detach().cpu().clone() for name, p in named if p.requires_grad}
        self._merge(adapter)
        return loss

    @torch.no_grad()
    def _merge(self, adapter: dict[str, Tensor]) -> None:
        model = self.context.model
        with temporary_adapter(model, self.settings.generator, 0) as adapted:
            for name, weight in adapter.items():
                model.module.get_parameter(name).copy_(weight)
            adapted.merge_adapter()
        model.digest = None
        self._merged.append(adapter)
        self.key = digest(self.key, hashlib.sha256(save(adapter)).hexdigest())


def _summary(results: Sequence[PracticeResult], rewards: list[list[bool]]) -> dict[str, float]:
    scores = [score for result in results for score in result.scores]
    improved = [reward_dreams("improved", result.before, result.scores) for result in results]
    return {
        "dreams": len(scores),
        "reward": fmean(chain(*rewards)),
        "improved": fmean(chain(*improved)),
        "failed": fmean(score is None for score in scores),
        "practice_before": fmean(result.before for result in results),
        "practice_after": fmean(score or 0.0 for score in scores),
    }


def _dream_table(results: Sequence[PracticeResult], rewards: list[list[bool]]) -> list[Any]:
    """The first tasks' dreams, whatever they earned."""
    return [
        {"task": result.name, "dream": dream.text, "before": result.before, "after": score}
        | {"reward": int(reward)}
        for result, task_rewards in zip(results[:_TASKS_IN_TABLE], rewards, strict=False)
        for dream, score, reward in zip(result.dreams, result.scores, task_rewards, strict=True)
    ]
