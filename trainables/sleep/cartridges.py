"""Cartridges (arXiv 2506.06266): a prefix of keys and values, trained by self-study."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces import baselines
from search_spaces.errors import BadInput
from search_spaces.sweep import TrialSettings
from trainables.data.sampling import epoch_batches
from trainables.interfaces import Episode, Predictor
from trainables.method import Advance, Context, State
from trainables.modeling.checks import checked_outline
from trainables.modeling.head import widened
from trainables.modeling.limits import Limits
from trainables.modeling.packing import length_groups
from trainables.modeling.prefix import Prefix, has_keys_and_values, keeps_prefixes
from trainables.modeling.reading import Opening, ReadingPredictor
from trainables.modeling.sources import locate
from trainables.sleep.self_study import REQUESTS, Lesson, corpus_tokens, lessons_of_a_chunk
from trainables.training.checks import check_baseline
from trainables.training.engine_method import EngineMethod, epoch_advance
from trainables.training.schedule import learning_rates
from trainables.training.stepping import take_step

# Room for the chat template and a request.
_MARGIN = 128
_NO_CACHE = "cartridges trains attention's keys and values, and this model cannot go on from those"


class Cartridges(EngineMethod):
    """One prefix, made from the first episode's text and trained on each episode's in turn."""

    ends_in_a_model = False

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self._settings = baselines.Cartridges(**settings)
        self._head, self._episode = "", -1
        if not keeps_prefixes(context.model):
            raise BadInput(_NO_CACHE)

    @classmethod
    def check(cls, settings: TrialSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        check_baseline(settings, episodes, trains=True)
        train, own = settings.train, baselines.Cartridges(**settings.method.arguments)
        # Recomputing a block would append its keys twice; ZeRO 3 gathers only a module's weights.
        if train.lora or train.weights or train.gradient_checkpointing or train.zero_stage == 3:
            raise BadInput(
                "cartridges trains its prefix alone; leave train.lora, train.weights and "
                "train.gradient_checkpointing unset for it, and keep train.zero_stage below 3"
            )
        module = checked_outline(locate(settings.model.original or str(settings.model.base)))
        if not has_keys_and_values(module):
            raise BadInput(_NO_CACHE)
        needed = max(own.tokens, own.max_chunk_tokens) + 2 * own.max_new_tokens + _MARGIN
        if (window := Limits.of(module.config).window) and needed > window:
            raise BadInput(
                f"cartridges would read {needed} tokens, but the model reads at most {window}; "
                "lower method.tokens, method.max_chunk_tokens or method.max_new_tokens"
            )
        return {}

    def begin(self, episode: Episode, state: State | None = None) -> None:
        context, model = self.context, self.context.model
        self._release_engine()
        self._corpus = corpus_tokens(model.chat, episode.learn)
        self._lessons: list[Lesson] = []
        self._episode, self._epoch = self._episode + 1, 0
        if state:
            self._head, self._episode, self._epoch = state.rank_state["position"]
        self._head = self._head or model.chat.decode(self._corpus[: self._settings.tokens].tolist())
        if not hasattr(model.module, "cartridge"):
            self._attach()
        if state:
            model.module.load_state_dict(state.weights, strict=False)
        self._steps = math.ceil(self._settings.conversations / context.train.batch_size)
        self._rates = learning_rates(context.lr, self._steps, context.train)
        self._start_engine(state)

    def advance(self) -> Advance:
        context = self.context
        # They come from the frozen model and the seed, so a checkpoint need not hold them.
        self._lessons = self._lessons or self._studied()
        batches = epoch_batches(
            len(self._lessons), context.train.batch_size, context.seed, self._epoch
        )
        rates = self._rates[self._epoch * self._steps : (self._epoch + 1) * self._steps]
        steps = [self._take_step(*each) for each in zip(batches, rates, strict=True)]
        self._epoch += 1
        return epoch_advance(steps, self._rates, self._epoch * self._steps)

    def state(self) -> State:
        assert self._engine
        position = [self._head, self._episode, self._epoch]
        own = {"position": position, "optimizer": self._engine.state_dict()}
        return State(self._engine.weights(), own)

    def predictor(self) -> Predictor:
        context = self.context
        with torch.no_grad():
            return ReadingPredictor(context.model, self._opening, context.world, self._prefix())

    def close(self) -> None:
        self._release_engine()
        if hasattr(self.context.model.module, "cartridge"):
            del self.context.model.module.cartridge

    def _attach(self) -> None:
        """The first position is attention's sink, and stays as it is."""
        model = self.context.model
        self._opening = Opening.of(model.chat, self._head)
        parts = [p.float() for pair in Prefix.read(model, self._opening.ids).layers for p in pair]
        self._sinks = [part[:, :, :1].clone() for part in parts]
        model.module.requires_grad_(False)
        # Flat, so that no optimizer takes them for linear maps.
        model.module.cartridge = nn.ParameterList(p[:, :, 1:].flatten().clone() for p in parts)

    def _prefix(self) -> Prefix:
        parts = [
            torch.cat([sink, flat.view(1, sink.shape[1], -1, sink.shape[3])], 2)
            for sink, flat in zip(self._sinks, self.context.model.module.cartridge, strict=True)
        ]
        return Prefix(list(zip(parts[::2], parts[1::2], strict=True)))

    def _studied(self) -> list[Lesson]:
        context, settings, world = self.context, self._settings, self.context.world
        chunks = range(math.ceil(settings.conversations / len(REQUESTS)))
        study = partial(lessons_of_a_chunk, context.model, self._corpus, settings)
        mine = chunks[world.rank :: world.size]
        own = {chunk: study((context.seed, self._episode, chunk)) for chunk in mine}
        every = {chunk: found for part in world.gather(own) for chunk, found in part.items()}
        return [lesson for chunk in chunks for lesson in every[chunk]][: settings.conversations]

    def _take_step(self, batch: list[int], rate: float) -> dict[str, float]:
        assert self._engine
        lessons = [self._lessons[i] for i in batch]
        tokens = sum(len(lesson.tokens) for lesson in lessons)

        def loss(part: Sequence[int]) -> Tensor:
            return self._cross_entropy([lessons[i] for i in part]) / tokens

        return take_step(self.context, self._engine, len(lessons), loss, rate)

    def _cross_entropy(self, lessons: Sequence[Lesson]) -> Tensor:
        """From the teacher's likeliest tokens to the student, summed over the answers' places."""
        model, prefix, terms = self.context.model, self._prefix(), []
        rows = [self._opening.prompt(lesson.question) + lesson.answer for lesson in lessons]
        for group in length_groups(rows, min(2048, model.batch_tokens)):
            for i, states in zip(
                group, prefix.states(model, [rows[i] for i in group]), strict=True
            ):
                lesson = lessons[i]
                logprobs = widened(model.head(states[-len(lesson.tokens) :])).log_softmax(-1)
                chosen = logprobs.gather(-1, lesson.tokens.to(model.device))
                terms.append(-(lesson.probabilities.to(model.device) * chosen).sum())
        return torch.stack(terms).sum()
