"""Settings of JensUn."""

from typing import Annotated, Literal

from pydantic import Field

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class JensUnSettings(ForgetRetainSettings):
    """JensUn: Jensen-Shannon divergences, to a fixed text on the forget rows and to the starting
    model on the retain rows."""

    implementation = "trainables.methods.losses.jensun:JensUn"
    name: str = "jensun"
    retain_loss: Literal["js", "nll", "kl"] = "js"  # type: ignore[assignment]
    """The retain term: the Jensen-Shannon divergence from the starting model's predictions, or one
    of the other losses' terms."""
    target: Annotated[str, Field(pattern=r"\S")] = "No Idea"
    """The text whose tokens, repeated, the model learns to predict along a forget row's answer."""
