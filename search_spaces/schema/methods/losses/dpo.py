"""Settings of DPO."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings
from search_spaces.schema.settings import OneOrMore

_REFUSALS = (
    "I don't know.",
    "I can't tell you that.",
    "I have nothing on that subject.",
    "Sorry, I never learned that.",
    "I couldn't say.",
    "No idea, I'm afraid.",
    "That is unknown to me.",
    "I would only be guessing.",
    "You would have to look that up elsewhere.",
    "Nothing I know answers that.",
    "I wish I knew, but I don't.",
    "That one I cannot answer.",
)


class DpoSettings(ForgetRetainSettings):
    """Direct Preference Optimization, with a refusal preferred to the true answer."""

    implementation = "trainables.methods.losses.dpo:Dpo"
    name: str = "dpo"
    beta: PositiveFloat = 0.1
    """Inverse temperature of the preference."""
    refusals: OneOrMore[Annotated[str, Field(pattern=r"\S")]] = _REFUSALS
    """The preferred answers. Each question is paired with one of them."""
