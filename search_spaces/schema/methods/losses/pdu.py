"""Settings of primal-dual unlearning."""

from pydantic import NonNegativeFloat, NonNegativeInt

from search_spaces.schema.methods.losses.base import ForgetRetainSettings


class PduSettings(ForgetRetainSettings):
    """Primal-dual unlearning: flatten the forget logits, and bound the retain loss."""

    implementation = "trainables.methods.losses.pdu:Pdu"
    name: str = "pdu"
    alpha: NonNegativeFloat = 100.0
    """The starting value of λ, the weight of the retain term."""
    epsilon: NonNegativeFloat = 0.3
    """The bound on the retain loss. Set it somewhat above Original's, which for `kl` is 0."""
    dual_step_size: NonNegativeFloat = 5.0
    """λ's learning rate; 0 keeps it fixed."""
    dual_warmup_epochs: NonNegativeInt = 5
    """Epochs before λ starts to move."""
