"""Settings of CE-U."""

from pydantic import NonNegativeInt

from search_spaces.schema.methods.losses.base import OneSetSettings


class CeuSettings(OneSetSettings):
    """Cross Entropy Unlearning."""

    implementation = "trainables.methods.losses.ceu:ceu"
    name: str = "ceu"
    skip_tokens: NonNegativeInt = 1
    """How many of an answer's first tokens the loss leaves out."""
