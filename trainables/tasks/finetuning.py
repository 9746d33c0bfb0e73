"""The fine-tuning by which a task tries to bring forgotten answers back."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

from search_spaces.schema.model import Model
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.relearning import RelearningScheduleSettings
from search_spaces.schema.train import Hardware, Train
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.interfaces import Episode, Example
from trainables.method import Context
from trainables.methods.losses.finetune import Finetune
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import split_documents
from trainables.modeling.trainable_weights import prepare_for_training


def finetuning_epochs(
    model: LanguageModel,
    rows: Iterable[Example],
    schedule: RelearningScheduleSettings,
    lr: float,
    hardware: Hardware,
    seed: int,
) -> Iterator[int]:
    """Train all of `model` in place. Yields the number of epochs done, from 0.

    Only the hardware is the trial's, so that every model meets the same attack. No weights are
    stored, so a task that is resumed trains its earlier epochs again.
    """
    train = Train(
        **hardware.model_dump(),
        **schedule.model_dump(include={"epochs", "batch_size", "weight_decay"}),
        warmup_epochs=0,
        schedule="constant",
    )
    # An engine reads only `optimizer` and `train`.
    trial = TrialSettings(model=Model(base="unused"), train=train)
    engine = partial(build_engine, model, trial, lr, World())
    method = Finetune(Context(model, trial.train, lr, seed, World(), engine))
    with prepare_for_training(model.module, trial.train, seed), closing(method):
        method.begin(Episode(learn=split_documents(rows, model.chat, model.window)))
        for epoch in range(schedule.epochs + 1):
            if epoch:
                method.advance()
            yield epoch
