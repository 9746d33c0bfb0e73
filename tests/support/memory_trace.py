"""The memory of one rank of a cell on a GPU, traced at full size on a CPU.

    python -m tests.support.memory_trace PRESET[:PATTERN[:RETRIES]]...

It prints GiB for the cell that `sweep plan` finds largest, or for those whose ids match PATTERN.
RETRIES is how often the trial has run out of memory.

The cell's real method, optimizer and engine take two steps under bf16, and are then scored. Rows
have the lengths that the benchmark declares. Other ranks are torch's fake process group.
"""

import gc
import json
import random
import re
import string
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import AutoConfig, AutoModelForCausalLM

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.memory import memory_bytes
from search_spaces.planning.models import model_config
from search_spaces.planning.parameters import model_of
from search_spaces.schema.model import Template
from search_spaces.schema.settings import Settings
from tests.support.hollow_tensors import HollowTensors
from trainables.benchmarks.mathematics.problems import Problem
from trainables.benchmarks.shared.open_book import with_context
from trainables.data import sampling
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.interfaces import Continuation, Episode, Prompt
from trainables.method import Context
from trainables.methods.dreaming import full_sleep
from trainables.methods.dreaming.seal import Seal
from trainables.methods.dreaming.test_time_training import TestTimeTraining
from trainables.methods.factory import build_method, method_class
from trainables.methods.ngdiff.batches import MicroStepSampler
from trainables.methods.reasoning.base import ReasoningMethod
from trainables.methods.sleep import consolidation
from trainables.methods.sleep.consolidation import Consolidation
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.batch_sizes import BatchSizes
from trainables.modeling.forward.fast_paths import FastPaths
from trainables.modeling.generation import decoding
from trainables.modeling.generation.kv_prefix import KVPrefix
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.tiny import tiny_tokenizer
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.optim.matrix import MatrixOptimizer
from trainables.runtime.trial_config import with_less_memory
from trainables.self_edits import AdaptingPredictor, Edit, Exercise, Practice, Task
from trainables.store.hashing import digest
from trainables.training import step
from trainables.training.scored_model import scored_predictor

GIB = 2**30
# Fewer repeats of the same work, wherever a cell has these settings.
_SHORTER = {
    "epochs": 1,
    "warmup_epochs": 0,
    "epoch_steps": 1,
    "steps": 1,
    "precondition_frequency": 1,
    "tasks": 1,
    "repeats": 1,
    "rounds": 1,
    "review": False,
    "reward": "improved",
    "conversations": 5,
    "semantic_reward": False,
    "guard": None,
    "ppl_rows": 8,
    "auto_lr_every": 1,
}
# Each takes a second or more, which every forked trace would else pay again.
_LATE_IMPORTS = "trainables.engines.deepspeed", "deepspeed.runtime.zero.muon.muon_optimizer", "peft"
_random = random.Random(0)


class _Enough(Exception):
    pass


def trace(cell, halvings=0):
    """The peak of live bytes in each phase, after so many retries for lack of memory."""
    sizes, peaks, settings = cell.settings.benchmark.row_sizes, {}, _shortened(cell.settings)
    settings = settings.model_copy(update={"train": with_less_memory(settings.train, halvings)})
    world = World(0, settings.train.workers)
    with ExitStack() as stack:
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=world.size)
        _act_as_on_a_gpu(stack)
        _skip_repeated_work(stack, sizes)
        memory = stack.enter_context(HollowTensors())
        with memory.phase(peaks, "setup"):
            model = _hollow_model(model_of(cell))
            model.halvings = halvings
            stack.enter_context(prepare_for_training(model.module, settings.train, 0))
            engine = partial(build_engine, model, settings, 1e-5, world)
            context = Context(
                model, settings.train, 1e-5, 0, world, engine, _cache(), settings.optimizer
            )
            method = stack.enter_context(closing(build_method(settings.method, context)))
            method.begin(_episode(settings, sizes, model.window))
        with memory.phase(peaks, "training"):
            method.advance()
        with memory.phase(peaks, "scoring"), scored_predictor(method) as predictor:
            predictor._world = World()  # A rank's batches are as large as one process's.
            if settings.benchmark.open_book:
                book = [Episode(learn=_document(sizes, model.window))]
                predictor = with_context(predictor, settings.benchmark, book.copy, 0)
            _score(predictor, sizes, model.batch_tokens)
    return peaks


def _shortened(section):
    changes = {name: _shortened(part) for name, part in section if isinstance(part, Settings)}
    changes |= {name: _SHORTER[name] for name, _ in section if name in _SHORTER}
    return section.model_copy(update=changes)


def _act_as_on_a_gpu(stack):
    sizes = BatchSizes.from_config
    on_gpu = patch.object(BatchSizes, "from_config", lambda c, _, *rest: sizes(c, True, *rest))
    stack.enter_context(on_gpu)
    batch_floats = MatrixOptimizer.batch_floats
    stack.enter_context(patch.dict(batch_floats, cpu=batch_floats["cuda"]))


def _skip_repeated_work(stack, sizes):
    """Take two micro-batches of a step, and two steps of decoding with the cache at full length."""
    decode_batch, generate, run = decoding.decode_batch, KVPrefix.generate, Consolidation.run
    of_step = MicroStepSampler.of_step

    def briefly(model, decode, limits):
        steps = count()

        def stop(_, inputs):
            if inputs[0].shape[-1] == 1 and next(steps) == 2:
                raise _Enough

        with model.module.get_input_embeddings().register_forward_pre_hook(stop), suppress(_Enough):
            decode()
        return [_tokens(limit) for limit in limits]

    def short_decode(model, prompts, limits, *rest, keep_rows=False):
        # transformers' own loop grows its cache.
        texts = [p + tuple(_tokens(n)) for p, n in zip(prompts, limits, strict=True) if keep_rows]
        decode = partial(decode_batch, model, texts or prompts, limits, *rest, keep_rows=keep_rows)
        return briefly(model, decode, limits)

    def short_generate(prefix, model, prompts, limit, *rest):
        decode = partial(generate, prefix, model, prompts, limit, *rest)
        return briefly(model, decode, [limit] * len(prompts))

    def consolidate(self, level, _, *rest):
        """As in a later episode, when there are prompts to draw."""
        return run(self, level, [tuple(_tokens(sizes.prompt)) for _ in range(64)], *rest)

    def gather(world, value):
        """Other ranks sample other tokens, which must not be packed into this rank's."""
        if isinstance(value, list) and value and isinstance(value[0], list):
            return [[_tokens(len(row)) for row in value] for _ in range(world.size)]
        return [value] * world.size

    for target, name, value in (
        (decoding, "decode_batch", short_decode),
        (full_sleep, "decode_batch", short_decode),
        (full_sleep, "_check_reading", lambda *_: None),
        (World, "gather", gather),
        (consolidation, "edit_reward", lambda *_: _random.random()),
        (Consolidation, "run", consolidate),
        (Consolidation, "_divergence", lambda *_: 0.0),  # Its loss, without gradients.
        (MicroStepSampler, "of_step", lambda *given: of_step(*given)[:1]),
        (KVPrefix, "generate", short_generate),
        (step, "micro_batches", lambda *given: sampling.micro_batches(*given)[:2]),
    ):
        stack.enter_context(patch.object(target, name, value))


def _cache():
    values = {}

    def cached(key, compute):
        if (name := digest(key)) not in values:
            values[name] = compute()
        return values[name]

    return cached


def _hollow_model(name):
    with torch.device("meta"):
        module = AutoModelForCausalLM.from_config(AutoConfig.for_model(**model_config(name)))
    module.to_empty(device="cpu").tie_weights()
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.detach().fill_(0.5)
    chat = ChatEncoder(tiny_tokenizer(), Template(system_prompt=None, chat="plain"))
    return LanguageModel(module.eval(), chat, None, True, FastPaths(*[True] * 5))


def _text(tokens):
    """The tokenizer makes a token of each letter."""
    return "".join(_random.choices(string.ascii_letters, k=tokens))


def _tokens(count):
    return _random.choices(range(65, 91), k=count)


@dataclass(frozen=True, kw_only=True)
class _Passage(Task):
    def request(self):
        return Prompt(self.learn[0].answer, plain=True)

    def edit(self, text):
        """The same for all dreams, so that one inner trial stands for all."""
        return Edit((Continuation("", "a" * len(text)), self.learn[0]))


class _Exercise(Exercise):
    """The first score is that of the model without an edit, so every edit helps."""

    scores = count()

    def score(self, answers):
        return min(1.0, next(self.scores))


def _passage(sizes):
    return _Passage(
        name=_text(8),
        learn=_rows(sizes, 1),
        questions=(_text(sizes.question),) * sizes.questions,
        answer_tokens=sizes.new_tokens,
    )


def _rows(sizes, count):
    return tuple(Continuation(_text(sizes.prompt), _text(sizes.answer)) for _ in range(count))


def _document(sizes, window):
    return _rows(sizes, min(sizes.document or window, window) // sizes.tokens)


def _episode(settings, sizes, window):
    method, count = method_class(settings.method), 2 * settings.train.batch_size
    if issubclass(method, TestTimeTraining):
        return Practice(exercises=(_Exercise(task=_passage(sizes)),))
    if issubclass(method, ReasoningMethod):
        rows = (Problem(row.question, row.answer, final="1") for row in _rows(sizes, count))
        return Episode(learn=tuple(rows))
    if settings.method.memory_use(sizes, settings.train)[0].reads_document:
        return Episode(learn=_document(sizes, window))
    return Episode(*(_rows(sizes, count) for _ in range(3)))


def _score(predictor, sizes, batch_tokens):
    if isinstance(predictor, AdaptingPredictor):
        if not isinstance(predictor._method, Seal):  # Its practice is the same work.
            predictor.attempts([_passage(sizes)], pooled=False)
        return
    if isinstance(predictor, ContextPredictor):
        predictor.generate([_text(sizes.question)] * min(sizes.questions, 8), sizes.new_tokens)
        return
    predictor.score(_rows(sizes, batch_tokens // (sizes.prompt + sizes.answer)))
    if sizes.questions:
        questions = [Prompt(_text(sizes.question), plain=True) for _ in range(sizes.questions)]
        model = predictor._model
        prompts = [model.chat.prompt(question) for question in questions]
        limits = decoding.token_budgets(model, prompts, sizes.new_tokens)
        first = decoding.generation_batches(model, prompts, limits)[0]
        predictor.generate(questions[: len(first)], limits[0])


def _timed_trace(cell, halvings):
    started = time.process_time()
    peaks = {phase: round(size / GIB, 2) for phase, size in trace(cell, halvings).items()}
    return peaks | {"traced": max(peaks.values()), "seconds": round(time.process_time() - started)}


def _what_is_traced(cell):
    """Cells that differ only in their data or checkpoint share one trace."""
    settings = _shortened(cell.settings)
    sections = settings.method, settings.optimizer, settings.train, settings.benchmark.row_sizes
    return repr((model_config(model_of(cell)), sections, settings.benchmark.open_book))


def main(words):
    for module in _LATE_IMPORTS:
        import_module(module)
    gc.freeze()
    traces = {}
    for word in words:
        name, pattern, retries = [*word.split(":", 2), "", ""][:3]
        cells = [cell for cell in load_sweep(name).cells if re.search(pattern, cell.id)]
        for cell in cells if pattern else [max(cells, key=memory_bytes)]:
            if (key := (_what_is_traced(cell), halvings := int(retries or 0))) not in traces:
                # DeepSpeed keeps the first process group that it meets.
                with ProcessPoolExecutor(1, get_context("fork")) as process:
                    traces[key] = process.submit(_timed_trace, cell, halvings).result()
            row = {"preset": name, "cell": cell.id, "workers": cell.settings.train.workers}
            row |= traces[key] | {"planned": round(memory_bytes(cell) / GIB, 2)}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
