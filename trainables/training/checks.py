"""Checks that several methods make of their sweep."""

import math
from collections.abc import Sequence

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.train import Train
from trainables.interfaces import Episode


def refuse_weight_choices(
    settings: TrialSettings, trained: str, *other_keys: str, takes_lora: bool = False
) -> None:
    """Refuse `train.lora`, `train.weights` and the `other_keys` of `train`, if they are set.

    This is for a method that freezes the model and trains parameters that it adds itself, which
    the message calls `trained`. If it `takes_lora`, those may be an adapter.
    """
    choices = ("weights",) if takes_lora else ("lora", "weights")
    for key in (*choices, *other_keys):
        if getattr(settings.train, key):
            raise BadInput(
                f"{settings.method.name} trains only {trained}, so train.{key} does not apply; "
                "remove it, or set it for the other methods with per_cell"
            )


def refuse_short_episodes(train: Train, episodes: Sequence[Episode], fastest: int) -> None:
    """Refuse an episode with fewer batches than the `fastest` level's interval."""
    shortest = min(len(episode.learn) for episode in episodes)
    if (batches := math.ceil(shortest / train.batch_size) * train.epochs) < fastest:
        raise BadInput(
            f"method.intervals starts at {fastest} batches, but an episode has only {batches}, "
            "so it could be tested unlearned; shorten the intervals or raise train.epochs"
        )
