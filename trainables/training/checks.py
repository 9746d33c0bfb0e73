"""A check that several methods make of their sweep."""

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import TrialSettings


def refuse_weight_choices(settings: TrialSettings, trained: str, *other_keys: str) -> None:
    """Refuse `train.lora`, `train.weights` and the `other_keys` of `train`, if they are set.

    This is for a method that freezes the model and trains parameters that it adds itself, which
    the message calls `trained`.
    """
    for key in ("lora", "weights", *other_keys):
        if getattr(settings.train, key):
            raise BadInput(
                f"{settings.method.name} trains only {trained}, so train.{key} does not apply; "
                "remove it, or set it for the other methods with per_cell"
            )
