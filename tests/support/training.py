"""A method on the tiny model, outside any sweep."""

import io
from contextlib import closing, contextmanager
from functools import partial

import torch

from search_spaces.schema.model import Template
from search_spaces.schema.sweep import TrialSettings
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.interfaces import Episode, Example
from trainables.method import Context, State
from trainables.methods.factory import build_method
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.runtime.checkpoints import Checkpointer
from trainables.runtime.heartbeat import Heartbeat

# Unequal lengths, so that a mean of means differs from a mean over tokens.
FORGET = tuple(Example(f"Who is {i}?", "An author" + " of note" * i + ".") for i in range(5))
RETAIN = tuple(
    Example(f"Where is {i}?", "Far" + ", far" * (i % 4) + f" from {i}.") for i in range(7)
)
EPISODE = Episode(forget=FORGET, retain=RETAIN)


def language_model(module=None, bf16=False):
    chat = ChatEncoder(tiny_tokenizer(), Template(system_prompt=None))
    return LanguageModel((module or tiny_model()).eval(), chat, "tiny", bf16)


@contextmanager
def method_on(model, method="npo", optimizer="adamw", lr=1e-3, seed=0, world=None, **train):
    train = {"engine": "torch", "epochs": 3, "batch_size": 4, "weight_decay": 0.1} | train
    settings = TrialSettings(model={"base": "x"}, method=method, optimizer=optimizer, train=train)
    world = world or World()
    engine = partial(build_engine, model, settings, lr, world)
    context = Context(model, settings.train, lr, seed, world, engine, optimizer=settings.optimizer)
    with (
        prepare_for_training(model.module, settings.train, seed),
        closing(build_method(settings.method, context)) as built,
    ):
        yield built


def checkpointer(folder, trial, world=None, zero_stage=0, timeout=600):
    trial = folder.trial(trial)
    heartbeat = Heartbeat(trial, timeout, torch.device("cpu"))
    return Checkpointer(folder.files, trial, world or World(), zero_stage, heartbeat)


def weights_of(method):
    return {name: weight.clone() for name, weight in method.state().weights.items()}


def through_a_file(state):
    file = io.BytesIO()
    torch.save(vars(state), file)
    file.seek(0)
    return State(**torch.load(file, "cpu", weights_only=True))
