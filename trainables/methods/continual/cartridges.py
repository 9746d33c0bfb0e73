"""Cartridges (arXiv 2506.06266): a prefix of keys and values, trained by self-study."""

import math
from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from search_spaces.schema.methods.continual.cartridges import CartridgesSettings
from search_spaces.schema.sweep import CellSettings, TrialSettings
from trainables.data.sampling import epoch_batches
from trainables.interfaces import Episode, Predictor
from trainables.method import Advance, Context, State
from trainables.methods.continual.self_study import (
    REQUESTS,
    TeacherAnswer,
    converse_about_chunk,
    corpus_tokens,
)
from trainables.modeling.forward.head import upcast
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.forward.packing import group_by_length
from trainables.modeling.generation.kv_prefix import KVPrefix, has_kv_cache, supports_kv_prefix
from trainables.modeling.scoring.context_predictor import ContextPredictor, ContextPrefix
from trainables.training.checks import refuse_weight_choices
from trainables.training.engine_method import EngineMethod
from trainables.training.step import take_step

# Room for the chat template and a request.
_MARGIN = 128
_NO_CACHE = "cartridges trains attention's keys and values, and this model cannot go on from those"


class Cartridges(EngineMethod):
    """Trains a prefix of attention keys and values to stand in for a corpus in the context.

    The prefix starts as the keys and values of the first episode's first tokens. For each episode,
    the frozen model converses with itself about chunks of the text, and the model with the prefix
    learns to answer as the model with the chunk in its context did.
    """

    ends_in_a_model = False
    allows_sampled_curvature = False

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self._settings = CartridgesSettings(**settings)
        self._initial_text, self._episode = "", -1
        if not supports_kv_prefix(context.model):
            raise BadInput(_NO_CACHE)

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        # Recomputing a block would append its keys twice.
        refuse_weight_choices(settings, "its prefix", "gradient_checkpointing")
        if settings.train.zero_stage == 3:
            raise BadInput("ZeRO 3 cannot gather cartridges' prefix; keep train.zero_stage below 3")
        return {}

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        sizes = CartridgesSettings(**settings.method.arguments)
        if not has_kv_cache(module):
            raise BadInput(_NO_CACHE)
        needed = max(sizes.tokens, sizes.max_chunk_tokens) + 2 * sizes.max_new_tokens + _MARGIN
        if (window := LengthLimits.from_config(module.config).window) and needed > window:
            raise BadInput(
                f"cartridges would read {needed} tokens, but the model reads at most {window}; "
                "lower method.tokens, method.max_chunk_tokens or method.max_new_tokens"
            )

    def begin(self, episode: Episode, state: State | None = None) -> None:
        model, tokens = self.context.model, self._settings.tokens
        self._release_engine()
        self._corpus = corpus_tokens(model.chat, episode.learn)
        self._answers: list[TeacherAnswer] = []
        self._episode, epoch = self._episode + 1, 0
        if state:
            self._initial_text, self._episode, epoch = state.rank_state["position"]
        self._initial_text = self._initial_text or model.chat.decode(self._corpus[:tokens].tolist())
        if not hasattr(model.module, "cartridge"):
            self._attach()
        if state:
            model.module.load_state_dict(state.weights, strict=False)
        steps = math.ceil(self._settings.conversations / self.context.train.batch_size)
        self._start_schedule(steps, None)
        self._step = epoch * steps
        self._start_engine(state)

    def advance(self) -> Advance:
        context, epoch, logged = self.context, self._step // self._steps_per_epoch, []
        # They come from the frozen model and the seed, so a checkpoint need not hold them.
        self._answers = answers = self._answers or self._self_study()
        for indices in epoch_batches(len(answers), context.train.batch_size, context.seed, epoch):
            batch = [answers[i] for i in indices]
            loss = partial(self._cross_entropy, sum(len(answer.tokens) for answer in batch))
            logged.append(take_step(context, self._engine, batch, loss, self._rates[self._step]))
            self._step += 1
            if not context.report_step(logged[-1]):
                break
        return self._epoch_result(logged)

    def state(self) -> State:
        epoch = self._step // self._steps_per_epoch
        return self._engine_state(position=[self._initial_text, self._episode, epoch])

    def predictor(self) -> Predictor:
        model, world = self.context.model, self.context.world
        with torch.no_grad():
            return ContextPredictor(model, self._context_prefix, world, self._prefix())

    def close(self) -> None:
        self._release_engine()
        if hasattr(self.context.model.module, "cartridge"):
            del self.context.model.module.cartridge

    def _attach(self) -> None:
        """The first position is attention's sink, and stays as it is."""
        model = self.context.model
        self._context_prefix = ContextPrefix.from_document(model.chat, self._initial_text)
        layers = KVPrefix.compute(model, self._context_prefix.ids).layers
        parts = [part.float() for keys_and_values in layers for part in keys_and_values]
        self._sinks = [part[:, :, :1].clone() for part in parts]
        model.module.requires_grad_(False)
        # Flat, so that no optimizer takes them for linear maps.
        model.module.cartridge = nn.ParameterList(p[:, :, 1:].flatten().clone() for p in parts)

    def _prefix(self) -> KVPrefix:
        parts = [
            torch.cat([sink, flat.view(1, sink.shape[1], -1, sink.shape[3])], 2)
            for sink, flat in zip(self._sinks, self.context.model.module.cartridge, strict=True)
        ]
        return KVPrefix(list(zip(parts[::2], parts[1::2], strict=True)))

    def _self_study(self) -> list[TeacherAnswer]:
        context, settings, world = self.context, self._settings, self.context.world
        chunks = range(math.ceil(settings.conversations / len(REQUESTS)))
        converse = partial(converse_about_chunk, context.model, self._corpus, settings)
        local_chunks = chunks[world.rank :: world.size]
        local = {chunk: converse((context.seed, self._episode, chunk)) for chunk in local_chunks}
        by_chunk = ChainMap(*world.gather(local))
        return [answer for chunk in chunks for answer in by_chunk[chunk]][: settings.conversations]

    def _cross_entropy(self, step_tokens: int, answers: Sequence[TeacherAnswer]) -> Tensor:
        """These answers' part of the step's mean cross-entropy to the teacher's top tokens."""
        model, prefix, terms = self.context.model, self._prefix(), []
        rows = [self._context_prefix.prompt(row.question) + row.answer for row in answers]
        for group in group_by_length(map(len, rows), min(2048, model.batch_tokens)):
            group_states = prefix.states(model, [rows[i] for i in group])
            for teacher, states in zip((answers[i] for i in group), group_states, strict=True):
                logprobs = upcast(model.head(states[-len(teacher.tokens) :])).log_softmax(-1)
                chosen = logprobs.gather(-1, teacher.tokens.to(model.device))
                terms.append(-(teacher.probabilities.to(model.device) * chosen).sum())
        return torch.stack(terms).sum() / step_tokens
