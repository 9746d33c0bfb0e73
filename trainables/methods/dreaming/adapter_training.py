"""Fine-tuning a LoRA adapter that is on the model only for a while."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from search_spaces.schema.train import Lora
from trainables.data.sampling import epoch_batches, micro_batches
from trainables.distributed import World
from trainables.engines.base import Engine
from trainables.method import Context
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.labels import nll_share
from trainables.modeling.trainable_weights import add_adapter
from trainables.optim.routing import recipe
from trainables.training.schedule import learning_rates
from trainables.training.step import nll_step


def single_rank(context: Context) -> Context:
    """A context for work that one rank does by itself, while the others do other work."""
    model, train = context.model, context.train

    def engine() -> Engine:
        plan = recipe(model.module, context.optimizer, context.lr, train.weight_decay)
        return Engine(model, plan, train, World())

    return replace(context, world=World(), build_engine=engine)


def with_training(context: Context, lr: float, epochs: int, batch_size: int) -> Context:
    """The context with another learning rate, `train.epochs` and `train.batch_size`."""
    train = context.train.model_copy(update={"epochs": epochs, "batch_size": batch_size})
    return replace(context, lr=lr, train=train)


@contextmanager
def preserve_requires_grad(model: LanguageModel) -> Iterator[None]:
    """Afterwards, the parameters that require a gradient are those that do now."""
    flags = {parameter: parameter.requires_grad for parameter in model.module.parameters()}
    try:
        yield
    finally:
        for parameter, flag in flags.items():
            parameter.requires_grad_(flag)


@contextmanager
def temporary_adapter(model: LanguageModel, lora: Lora, seed: int) -> Iterator[Any]:
    """Add a fresh adapter, which alone trains, and remove it afterwards. Yields PEFT's model."""
    with preserve_requires_grad(model):
        adapted = add_adapter(model.module, lora, seed)
        try:
            yield adapted
        finally:
            adapted.unload()


def fit(context: Context, rows: Sequence[Tokens], seed: int) -> float:
    """Train all that requires a gradient, as `context.train` says. Returns the mean loss."""
    train, losses = context.train, []
    rates = iter(learning_rates(context.lr, math.ceil(len(rows) / train.batch_size), train))
    with closing(context.build_engine()) as engine:
        for epoch in range(train.epochs):
            for numbers in epoch_batches(len(rows), train.batch_size, seed, epoch):
                batch = [rows[i] for i in numbers]
                losses.append(nll_step(context, engine, batch, next(rates))["loss"])
    return sum(losses) / len(losses)


def gradient_norm(context: Context, rows: Sequence[Tokens]) -> float:
    """‖∇L‖₂ over all that requires a gradient, where L is the mean loss of the rows' tokens."""
    parts = micro_batches(range(len(rows)), 0, 1, context.train.micro_batch_size or 8)
    losses = [partial(nll_share, context.model, rows, part) for part in parts]
    with closing(context.build_engine()) as engine:
        _, gradient = engine.gradient(losses)
    return float(gradient.norm())
